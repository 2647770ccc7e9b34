/* A warp's threads: how they take turns, meet and touch memory. */
#include "gpu/fiber.h"
#include "gpu/grid.h"

#include <string.h>

enum { ACCESSES_PER_STALL = 512 };

struct swap {
    uint32_t value;
    uint32_t source_lane;
};

struct sim_position *sim_position;
static struct warp *warp;
static struct grid *grid;
static int lane;
static int first_lane;
static uint64_t accesses_until_stall = ACCESSES_PER_STALL;

static inline void watch(const void *address, const void *value, size_t bytes) {
    if (warp->watch_count == WATCHES) {
        warp->stale = true;
        return;
    }
    struct watch *entry = &warp->watches[warp->watch_count++];
    entry->address = address;
    entry->bytes = bytes;
    __builtin_memcpy(entry->value, value, bytes == CELL_BYTES ? CELL_BYTES : sizeof(uint64_t));
}

static uint64_t read_scalar(const void *from, size_t bytes) {
    if (bytes == 1)
        return __atomic_load_n((const uint8_t *)from, __ATOMIC_RELAXED);
    return bytes == 4 ? __atomic_load_n((const uint32_t *)from, __ATOMIC_RELAXED)
                      : __atomic_load_n((const uint64_t *)from, __ATOMIC_RELAXED);
}

static bool has_news(void) {
    for (size_t i = 0; i < warp->watch_count; i++) {
        const struct watch *entry = &warp->watches[i];
        const uint64_t *now = entry->address;
        if (entry->bytes == CELL_BYTES ? now[0] != entry->value[0] || now[1] != entry->value[1]
                                       : read_scalar(now, entry->bytes) != entry->value[0])
            return true;
    }
    return warp->stale;
}

static void move_lines(void) {
    _Alignas(CELL_BYTES) char tile[LANES][CELL_BYTES];
    char *start = (char *)warp->addresses[0];
    SIM_REQUIRE(warp->live == ~0U, "only part of a warp moves lines");
    if (warp->operation == LOAD_LINES)
        fabric_load_tile(&grid->port, start, tile);
    for (size_t i = 0; i < LANES; i++) {
        SIM_REQUIRE(warp->addresses[i] == start + i * CELL_BYTES, "a warp's lines are scattered");
        if (warp->operation == STORE_LINES) {
            __builtin_memcpy(tile[i], warp->operands[i], CELL_BYTES);
            continue;
        }
        __builtin_memcpy(warp->operands[i], tile[i], CELL_BYTES);
        watch(warp->addresses[i], tile[i], CELL_BYTES);
    }
    if (warp->operation == STORE_LINES)
        fabric_store_tile(&grid->port, start, tile);
}

#define FOR_LIVE_LANES(i) \
    for (uint32_t rest = warp->live, i; rest && (i = __builtin_ctz(rest), true); rest &= rest - 1)

static void count_votes(void) {
    uint32_t votes = 0;
    FOR_LIVE_LANES(i) {
        votes |= *(uint32_t *)warp->operands[i] << i;
    }
    FOR_LIVE_LANES(i) {
        *(uint32_t *)warp->operands[i] = votes;
    }
}

/* A lane that has stopped gives no defined value. */
static void swap_values(void) {
    uint32_t values[LANES];
    memset(values, 0xFF, sizeof values);
    FOR_LIVE_LANES(i) values[i] = ((struct swap *)warp->operands[i])->value;
    FOR_LIVE_LANES(i) {
        struct swap *swap = warp->operands[i];
        swap->value = values[swap->source_lane % LANES];
    }
}

static void end_meeting_if_all_came(void) {
    if (!warp->meeting || warp->meeting != warp->live)
        return;
    if (warp->operation == VOTE)
        count_votes();
    else if (warp->operation == SWAP)
        swap_values();
    else
        move_lines();
    warp->ready |= warp->meeting;
    warp->meeting = 0;
}

static void open_barrier_if_all_came(struct block *block) {
    if (!block->threads_at_barrier || block->threads_at_barrier != block->live_threads)
        return;
    block->threads_at_barrier = 0;
    for (uint32_t i = 0; i < block->warp_count; i++) {
        block->warps[i]->ready |= block->warps[i]->at_barrier;
        block->warps[i]->at_barrier = 0;
    }
}

static int next_lane(void) {
    const uint32_t from_first = warp->ready & (~0U << first_lane);
    return __builtin_ctz(from_first ? from_first : warp->ready);
}

static void enter_next_lane(void) {
    lane = next_lane();
    warp->ready &= ~(1U << lane);
    sim_position = &warp->positions[lane];
}

static void retire_lane(void) {
    warp->live &= ~(1U << lane);
    warp->block->live_threads--;
    end_meeting_if_all_came();
    open_barrier_if_all_came(warp->block);
}

static void run_new_lanes(void);

/* Lanes hand over to each other, and the last to the engine. */
static struct fiber *next_fiber(void) {
    if (!warp->ready)
        return NULL;
    enter_next_lane();
    fiber_prefetch(warp->fibers[(lane + 2) % LANES]);
    return warp->fibers[lane] ? warp->fibers[lane] : fiber_create(run_new_lanes);
}

/* Threads that never wait share one fiber. */
static void run_new_lanes(void) {
    for (;;) {
        grid->launch->kernel->body(grid->launch->args);
        retire_lane();
        if (!warp->ready || warp->fibers[next_lane()])
            fiber_exit(next_fiber());
        enter_next_lane();
    }
}

static void suspend_lane(void) {
    warp->fibers[lane] = fiber_running();
    fiber_switch(next_fiber());
}

bool warp_run(struct warp *chosen, bool forced) {
    warp = chosen;
    if (!warp->ready && !(warp->polling && (forced || has_news())))
        return false;
    grid = warp->block->grid;
    grid->port.delays = warp->rough;
    grid->port.readable_page = 0;
    first_lane = grid->rough ? (int)random_below(LANES) : 0;
    /* Lanes that were in a meeting may bring to it what they loaded before the watches began. */
    const uint32_t met = warp->meeting;
    warp->ready |= warp->polling;
    warp->polling = 0;
    warp->watch_count = 0;
    warp->stale = false;
    fiber_switch(next_fiber());
    warp->stale |= (met & ~warp->meeting) != 0;
    return true;
}

static void wait_in(uint32_t *set) {
    *set |= 1U << lane;
    suspend_lane();
}

void sim_stop_thread(void) {
    retire_lane();
    fiber_exit(next_fiber());
}

void sim_yield_thread(void) {
    wait_in(&warp->polling);
}

uint64_t sim_now_ns(void) {
    return monotonic_ns();
}

static void meet(enum warp_operation operation, const void *address, void *operand) {
    SIM_REQUIRE(!warp->meeting || warp->operation == operation,
                "the lanes of a warp are in different warp operations");
    warp->operation = operation;
    warp->addresses[lane] = address;
    warp->operands[lane] = operand;
    warp->meeting |= 1U << lane;
    end_meeting_if_all_came();
    if (warp->meeting)
        suspend_lane();
    else
        warp->ready &= ~(1U << lane);
}

uint32_t sim_warp_votes(bool vote) {
    uint32_t votes = vote;
    meet(VOTE, NULL, &votes);
    return votes;
}

uint32_t sim_warp_read(uint32_t value, uint32_t source_lane) {
    struct swap swap = {value, source_lane};
    meet(SWAP, NULL, &swap);
    return swap.value;
}

void sim_block_barrier(void) {
    warp->at_barrier |= 1U << lane;
    warp->block->threads_at_barrier++;
    open_barrier_if_all_came(warp->block);
    suspend_lane();
}

float *sim_block_scratch(void) {
    return warp->block->scratch;
}

static inline void begin_access(void) {
    SIM_REQUIRE(sim_position->awaited_previous_kernel,
                "%s touches memory before it has awaited the previous kernel",
                grid->launch->kernel->launches.name);
    if (!warp->rough || grid->stalls_left == 0 || --accesses_until_stall > 0)
        return;
    grid->stalls_left--;
    accesses_until_stall = 1 + random_below(1 + random_below(ACCESSES_PER_STALL));
    wait_in(&warp->held);
}

uint64_t sim_load_scalar(const void *from, size_t bytes) {
    begin_access();
    fabric_check_load(&grid->port, from, bytes);
    const uint64_t value = read_scalar(from, bytes);
    watch(from, &value, bytes);
    return value;
}

/* Hosts are little-endian, like GPUs. */
void sim_store_scalar(void *to, uint64_t value, size_t bytes) {
    begin_access();
    fabric_store(&grid->port, to, &value, bytes);
}

void sim_load_cell(const void *from, void *cell) {
    begin_access();
    fabric_check_load(&grid->port, from, CELL_BYTES);
    __builtin_memcpy(cell, from, CELL_BYTES);
    watch(from, cell, CELL_BYTES);
}

void sim_store_cell(void *to, const void *cell) {
    begin_access();
    fabric_store(&grid->port, to, cell, CELL_BYTES);
}

void sim_multicast_cell(void *to, const void *cell) {
    static struct sim_counter stores = {.name = "multicast_cell"};
    begin_access();
    sim_tally(&stores);
    fabric_multicast(&grid->port, to, cell);
}

void sim_load_line(const void *from, void *cell) {
    begin_access();
    meet(LOAD_LINES, from, cell);
}

void sim_store_line(void *to, const void *cell) {
    begin_access();
    meet(STORE_LINES, to, (void *)cell);
}
