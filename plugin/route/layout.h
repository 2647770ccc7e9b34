/* Where things lie in a workspace: a pure function of what the ranks have agreed. */
#ifndef LAMPO_ROUTE_LAYOUT_H
#define LAMPO_ROUTE_LAYOUT_H

#include "kernels/abi.h"
#include "lampo.h"
#include "platform/settings.h"

/* In order: struct lampo_header, the rotas, the slots, the rings, the marks. */
struct lampo_layout {
    uint32_t blocks;       /* In the largest grid. */
    uint32_t slot_tiles;   /* What one launch can take from one rank. */
    uint32_t deep_tiles;   /* More, with many buffers each, for calls that can share a launch. */
    uint32_t buffer_tiles; /* One for each sender, which in a pair is only the peer. */
    uint32_t slots;
    struct lampo_rings rings;
    uint32_t marks;
    uint32_t bytes;
};

struct lampo_layout lampo_layout_plan(const struct lampo_route_settings *settings, int ranks,
                                      int blocks);

/* How many of one launch's calls can use a deep tile. A later tile never allows more. */
uint32_t lampo_layout_sharers(const struct lampo_layout *layout, uint32_t tile);

/* The rotas as they are before the first call: those of the deep tiles, then the slots'. */
void lampo_layout_rotas(const struct lampo_layout *layout, struct lampo_rota *rotas);

/* For calls that are not deep. `multicast` is the address of all workspaces at once, or NULL. */
struct lampo_slots lampo_layout_slots(const struct lampo_layout *layout,
                                      const struct lampo_peers *peers, char *multicast);

/* Whether a call, or a piece of one, takes the deep tiles. Larger ones keep to few buffers, which
 * stay in the cache. */
static inline bool lampo_is_deep(const struct lampo_layout *layout, lampoPath_t path,
                                 uint64_t tiles) {
    return path == lampoPathOneShot && tiles <= layout->deep_tiles;
}

/* In the largest grid. */
static inline uint32_t lampo_most_warps(const struct lampo_layout *layout) {
    return layout->blocks * LAMPO_BLOCK_THREADS / LAMPO_WARP;
}

static inline uint32_t lampo_rota_count(const struct lampo_layout *layout) {
    return layout->slot_tiles + layout->deep_tiles;
}

static inline uint64_t lampo_divide_up(uint64_t value, uint64_t unit) {
    return (value + unit - 1) / unit;
}

static inline uint64_t lampo_round_up(uint64_t value, uint64_t unit) {
    return lampo_divide_up(value, unit) * unit;
}

#endif
