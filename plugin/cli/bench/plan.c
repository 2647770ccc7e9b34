/* From options to teams and rows. */
#include "cli/bench/sweep.h"
#include "cli/cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

enum { MAX_ROWS = 1 << 17, WITH_GRAPH_USAGE_MODE = NCCL_VERSION(2, 29, 0) };

void *shared_memory(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return allocated(memory == MAP_FAILED ? NULL : memory);
}

static void add_row(struct sweep *sweep, struct point point) {
    if (point.operation->on_rows)
        point.bytes = point.tokens * point.hidden * types[point.type].size;
    point.operation->shape(&point);
    /* Sizes below one element for each rank, or one token, all come to the same call. */
    if (sweep->rows_end > sweep->rows) {
        const struct point *last = &sweep->rows_end[-1].point;
        if (last->operation == point.operation && last->ranks == point.ranks &&
            last->mode == point.mode && last->type == point.type && last->hidden == point.hidden &&
            last->reduction == point.reduction && last->count == point.count)
            return;
    }
    if (sweep->rows_end == sweep->rows + MAX_ROWS)
        die(EXIT_USAGE, "that is more than %d points", MAX_ROWS);
    sweep->rows_end++->point = point;
}

static void add_token_counts(struct sweep *sweep, struct point point) {
    const struct options *options = sweep->options;
    const struct list *list = options->tokens.count ? &options->tokens : &options->sizes;
    for (int h = 0; h < options->hidden.count; h++) {
        point.hidden = options->hidden.items[h];
        size_t unit = options->tokens.count ? 1 : point.hidden * types[point.type].size;
        for (int i = 0; i < list->count; i++) {
            point.tokens = MAX(list->items[i] / unit, 1);
            add_row(sweep, point);
        }
    }
}

static void add_sizes(struct sweep *sweep, struct point point) {
    const struct options *options = sweep->options;
    point.offset = options->offset;
    for (int o = 0; o < (point.operation->reduces ? options->reductions.count : 1); o++) {
        point.reduction = point.operation->reduces ? options->reductions.items[o] : ncclSum;
        for (int i = 0; i < options->sizes.count; i++) {
            point.bytes = options->sizes.items[i];
            add_row(sweep, point);
        }
    }
}

static void add_operation(struct sweep *sweep, struct point point) {
    const struct options *options = sweep->options;
    point.in_place = options->in_place && point.operation->in_place;
    for (int m = 0; m < options->modes.count; m++) {
        point.mode = options->modes.items[m];
        for (int t = 0; t < options->types.count; t++) {
            point.type = options->types.items[t];
            if (!point.operation->on_rows)
                add_sizes(sweep, point);
            else if (types[point.type].size == 2)
                add_token_counts(sweep, point);
        }
    }
}

static void add_team(struct sweep *sweep, int ranks) {
    const struct options *options = sweep->options;
    const struct machine *machine = &sweep->machine;
    if (options->root >= ranks)
        die(EXIT_USAGE, "--root %d is not one of %d ranks", options->root, ranks);
    struct team *team = &sweep->teams[sweep->team_count++];
    team->ranks = ranks;
    team->sharing = howmany(ranks, machine->gpus);
    /* Without MPS, processes on one GPU take turns, and a collective takes milliseconds. */
    team->threads = options->workers == WORKERS_AUTO ? team->sharing > 1 && !machine->mps
                                                     : options->workers == WORKERS_THREADS;
    for (int peer = 0; peer < PEERS; peer++)
        team->absent[peer] = !list_contains(&options->peers, peer) ||
                             (peer != PEER_STOCK && machine->nccl_version < WITH_GRAPH_USAGE_MODE);
    team->rows = sweep->rows_end;
    for (int i = 0; i < options->operations.count; i++) {
        const struct operation *operation = &operations[options->operations.items[i]];
        const struct row *before = sweep->rows_end;
        bool available = machine->nccl_version >= operation->first_nccl;
        if (available)
            add_operation(sweep, (struct point){operation, .ranks = ranks, .root = options->root,
                                                .grouped = options->grouped});
        if (sweep->rows_end == before && sweep->team_count == 1)
            say("%s is left out: it needs %s", operation->name,
                available ? "half or bfloat16" : "NCCL 2.28 or newer");
    }
    team->rows_end = sweep->rows_end;
}

struct sweep *sweep_plan(const struct options *options, const struct machine *machine) {
    struct sweep *sweep = shared_memory(sizeof *sweep);
    sweep->options = options;
    sweep->machine = *machine;
    sweep->systems = PEERS + options->variant_count;
    sweep->rows = sweep->rows_end = shared_memory(MAX_ROWS * sizeof(struct row));
    for (int i = 0; i < options->ranks.count; i++)
        add_team(sweep, (int)options->ranks.items[i]);
    if (options->ranks.count == 0)
        add_team(sweep, MIN(MAX(machine->gpus, 2), LAMPO_MAX_RANKS));
    if (sweep->rows == sweep->rows_end)
        die(EXIT_USAGE, "nothing is left to time");
    return sweep;
}

uint64_t sweep_wrong(const struct sweep *sweep) {
    uint64_t wrong = 0;
    for (const struct row *row = sweep->rows; row < sweep->rows_end; row++)
        for (int system = 0; system < sweep->systems; system++)
            wrong += row->results[system].wrong;
    return wrong;
}

const char *system_name(int system) {
    static _Thread_local char name[32];
    if (system < PEERS)
        return peer_names[system];
    snprintf(name, sizeof name, system == PEERS ? "lampo" : "lampo-%d", system - PEERS);
    return name;
}

char *point_text(const struct point *point) {
    return text_of("%s, %zu bytes of %s%s%s, %d ranks, mode %s", point->operation->name,
                   point->bytes, types[point->type].name, point->operation->reduces ? " " : "",
                   point->operation->reduces ? reduction_names[point->reduction] : "", point->ranks,
                   mode_names[point->mode]);
}
