#include "cli/bench/rank.h"

#include "cli/cli.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_COMPLAINTS = 8, ARENA_UNIT = 2 << 20 };

/* Every rank's sample in one: the slowest time, and all the errors and paths. */
static struct result combine(const struct rank *rank, struct result sample) {
    struct result all = {0};
    rank->team->samples[rank->call.rank] = sample;
    rank_meet(rank);
    for (int peer = 0; peer < rank->team->ranks; peer++) {
        const struct result *theirs = &rank->team->samples[peer];
        all.microseconds = MAX(all.microseconds, theirs->microseconds);
        all.wrong += theirs->wrong;
        all.paths |= theirs->paths;
    }
    rank_meet(rank);
    return all;
}

static void upload_inputs(struct rank *rank, const struct point *point, char *arena) {
    struct data *data = &rank->data;
    data_prepare(data, point, rank->seed++);
    rank->call.send = arena + data->place.send;
    rank->call.recv = arena + data->place.recv;
    CUDA(lampo_cu.MemcpyHtoDAsync((CUdeviceptr)arena, data->image, data->place.end,
                                  rank->call.stream));
    CUDA(lampo_cu.StreamSynchronize(rank->call.stream));
    rank_meet(rank);
}

static uint64_t count_wrong(struct rank *rank, const char *arena, const char *when) {
    const struct data *data = &rank->data;
    CUDA(lampo_cu.MemcpyDtoHAsync(data->image, (CUdeviceptr)arena, data->place.end,
                                  rank->call.stream));
    CUDA(lampo_cu.StreamSynchronize(rank->call.stream));
    size_t first = 0;
    uint64_t wrong = data_count_wrong(data, &first);
    if (wrong > 0 && rank->complaints++ < MAX_COMPLAINTS) {
        char *text = point_text(data->point);
        say("%s, %s, %s: rank %d has %" PRIu64 " wrong values; at byte %td of its output is "
            "0x%" PRIx64 ", not 0x%" PRIx64,
            system_name(rank->team->system), text, when, rank->call.rank, wrong,
            (ptrdiff_t)(first - data->place.recv), data_element(data, data->image, first),
            data_element(data, data->expected, first));
        free(text);
    }
    return wrong;
}

static uint64_t calls_on_path(const struct rank *rank, const struct point *point, int path) {
    lampoStats_t stats = {0};
    if (rank->team->system >= PEERS)
        NCCL(lampo.CommGetStats(rank->call.comm, point->operation->counted_as, path, &stats));
    return stats.calls;
}

/* Makes one call, and returns the paths that Lampo counted it on. */
static unsigned make_lone_call(const struct rank *rank, const struct point *point) {
    uint64_t before[lampoNumPaths];
    for (int path = 0; path < lampoNumPaths; path++)
        before[path] = calls_on_path(rank, point, path);
    point->operation->issue(point, &rank->call);
    CUDA(lampo_cu.StreamSynchronize(rank->call.stream));
    rank_meet(rank);
    unsigned paths = 0;
    for (int path = 0; path < lampoNumPaths; path++)
        paths |= (unsigned)(calls_on_path(rank, point, path) > before[path]) << path;
    return paths;
}

/* Timed beside each point, since a launch's cost drifts by more than a small call can bear. */
static double time_spacer(struct rank *rank, const struct point *point) {
    if (point->mode != MODE_SPACED || !rank->stopwatch.spacer)
        return 0;
    double alone = stopwatch_time(rank, &(struct point){.mode = MODE_SPACED});
    return combine(rank, (struct result){.microseconds = alone}).microseconds;
}

/* A lone call is checked, and then the timed ones on other inputs, so that stale data shows. */
static void measure(struct rank *rank, struct row *row, char *arena) {
    const struct point *point = &row->point;
    struct result sample = {0};
    rank->team->row = row;
    upload_inputs(rank, point, arena);
    sample.paths = make_lone_call(rank, point);
    sample.wrong = count_wrong(rank, arena, "lone call");
    upload_inputs(rank, point, arena);
    sample.microseconds = stopwatch_time(rank, point);
    /* In place, each reduction feeds on the one before. */
    if (!point->in_place || !point->operation->reduces)
        sample.wrong += count_wrong(rank, arena, "timed calls");
    struct result all = combine(rank, sample);
    double spacer = time_spacer(rank, point);
    if (rank->call.rank != 0)
        return;
    struct result *result = &row->results[rank->team->system];
    result->microseconds = MAX(all.microseconds - spacer, 0);
    result->wrong = all.wrong;
    result->paths = all.paths ? all.paths : 1U << lampoPathNccl;
    result->ready = true;
}

/* NCCL's large calls hang unless the grids of all the ranks on a GPU fit it together. */
static void create_comm(struct rank *rank, int system, bool capped) {
    struct team *team = rank->team;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 1;
    if (capped)
        config.maxCTAs = MAX(rank->sweep->machine.multiprocessors * 8 / 11 / team->sharing, 1);
    /* What NCCL_GRAPH_MIXING_SUPPORT=0 sets. */
    if (system == PEER_UNMIXED || system == PEER_SYMMETRIC)
        config.graphUsageMode = 0;
    rank->call.nccl = system < PEERS ? &real_nccl : &hooked_nccl;
    if (rank->call.rank == 0) {
        team->system = system;
        team->row = NULL;
        NCCL(rank->call.nccl->GetUniqueId(&team->id));
    }
    rank_meet(rank);
    NCCL(rank->call.nccl->CommInitRankConfig(&rank->call.comm, team->ranks, team->id,
                                             rank->call.rank, &config));
    /* This waits for Lampo's set-up, which must not run beside a peer's first collective. */
    lampoCommInfo_t info;
    if (system >= PEERS)
        NCCL(lampo.CommGetInfo(rank->call.comm, &info));
    if (system >= PEERS && rank->call.rank == 0 && !capped)
        team->info[system] = info;
    rank_meet(rank);
}

static void destroy_comm(struct rank *rank) {
    rank->team->row = NULL;
    NCCL(rank->call.nccl->CommDestroy(rank->call.comm));
    rank_meet(rank);
}

static void measure_all(struct rank *rank, char *arena) {
    for (struct row *row = rank->team->rows; row < rank->team->rows_end; row++)
        measure(rank, row, arena);
}

static void measure_in_window(struct rank *rank) {
    void *arena = NULL;
    ncclWindow_t window = NULL;
    if (real_nccl.CommWindowRegister && real_nccl.MemAlloc) {
        NCCL(real_nccl.MemAlloc(&arena, rank->arena_bytes));
        NCCL(real_nccl.CommWindowRegister(rank->call.comm, arena, rank->arena_bytes, &window,
                                          NCCL_WIN_COLL_SYMMETRIC));
    }
    /* NCCL gives no window, on any rank, where it has no symmetric kernels. */
    if (window) {
        measure_all(rank, arena);
        NCCL(real_nccl.CommWindowDeregister(rank->call.comm, window));
    } else if (rank->call.rank == 0) {
        rank->team->absent[PEER_SYMMETRIC] = true;
    }
    if (arena)
        NCCL(real_nccl.MemFree(arena));
}

static void run_peer(struct rank *rank, enum peer peer) {
    create_comm(rank, peer, rank->team->sharing > 1);
    if (peer == PEER_SYMMETRIC)
        measure_in_window(rank);
    else
        measure_all(rank, rank->arena);
    destroy_comm(rank);
}

static bool is_forwarded(const struct rank *rank, const struct point *point) {
    lampoPath_t path = lampoPathNccl;
    NCCL(lampo.CommGetPath(rank->call.comm, point->operation->counted_as, point->count, point->type,
                           point->reduction, &path));
    return path == lampoPathNccl;
}

/* Sets the variant's settings, and leaves those that they replace in their place. */
static void swap_settings(const struct rank *rank, struct variant *variant) {
    bool owns_environment = !rank->team->threads || rank->call.rank == 0;
    for (int id = 0; id < LAMPO_VARIABLES && owns_environment; id++) {
        if (variant->values[id]) {
            const char *old = getenv(lampo_variables[id].name);
            setenv(lampo_variables[id].name, variant->values[id], true);
            variant->values[id] = old ? old : "";
        }
    }
    rank_meet(rank);
}

/* The cap that NCCL needs on a shared GPU would hold Lampo's grids back too. So the calls that
 * Lampo forwards there get a communicator of their own. */
static void run_variant(struct rank *rank, int system) {
    struct team *team = rank->team;
    struct variant variant = rank->sweep->options->variants[system - PEERS];
    bool some_left = false;
    swap_settings(rank, &variant);
    create_comm(rank, system, false);
    for (struct row *row = team->rows; row < team->rows_end; row++) {
        if (team->sharing > 1 && is_forwarded(rank, &row->point))
            some_left = true;
        else
            measure(rank, row, rank->arena);
    }
    destroy_comm(rank);
    if (some_left) {
        create_comm(rank, system, true);
        for (struct row *row = team->rows; row < team->rows_end; row++)
            if (!row->results[system].ready)
                measure(rank, row, rank->arena);
        destroy_comm(rank);
    }
    swap_settings(rank, &variant);
}

static void open_gpu(struct rank *rank) {
    CUdevice device = 0;
    CUcontext context = NULL;
    CUdeviceptr arena = 0;
    CUDA(lampo_cu.DeviceGet(&device, rank->call.rank % rank->sweep->machine.gpus));
    CUDA(lampo_cu.DevicePrimaryCtxRetain(&context, device));
    CUDA(lampo_cu.CtxPushCurrent(context));
    CUDA(lampo_cu.StreamCreate(&rank->call.stream, CU_STREAM_NON_BLOCKING));
    for (const struct row *row = rank->team->rows; row < rank->team->rows_end; row++) {
        size_t bytes = roundup(data_place(&row->point, 0).end, ARENA_UNIT);
        rank->arena_bytes = MAX(rank->arena_bytes, bytes);
    }
    CUDA(cu.MemAlloc(&arena, rank->arena_bytes));
    CUDA(lampo_cu.MemHostAlloc((void **)&rank->data.image, rank->arena_bytes, 0));
    rank->arena = (char *)arena;
    rank->data.expected = allocated(malloc(rank->arena_bytes));
}

/* One communicator lives at a time: threads on one GPU have 32 hardware queues between them, and
 * two ranks' streams in one queue can deadlock. */
void rank_run(struct sweep *sweep, struct team *team, int index) {
    struct rank *rank = allocated(calloc(1, sizeof *rank));
    rank->sweep = sweep;
    rank->team = team;
    rank->call.rank = rank->data.rank = index;
    open_gpu(rank);
    stopwatch_open(rank);
    for (int system = 0; system < sweep->systems; system++) {
        if (team->absent[system])
            continue;
        if (system >= PEERS)
            run_variant(rank, system);
        else
            run_peer(rank, system);
    }
    free(rank->data.expected);
    free(rank);
}
