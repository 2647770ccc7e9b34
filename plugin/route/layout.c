#include "route/layout.h"

#include <sys/param.h>

enum {
    /* Larger calls go in pieces, which by then cost nothing. */
    MAX_PIECE_BYTES = 64 << 20,
    MIN_DETERMINISTIC_BYTES = 4 << 20,
    /* NCCL lets a sender run eight messages ahead, and programs come to rely on it. */
    MESSAGES_AHEAD = 8,
    /* What a ring need hold at most, unless one message is larger. */
    AMPLE_RING_BYTES = 16 << 20,
};

static uint32_t slot_tiles(const struct lampo_route_settings *settings, uint64_t ranks) {
    uint64_t largest = settings->deterministic ? MIN_DETERMINISTIC_BYTES : 0;
    for (int limit = 0; limit < LAMPO_LIMITS; limit++)
        if (limit != LAMPO_LIMIT_MESSAGE)
            largest = MAX(largest, settings->limit[limit]);
    largest = MIN(largest, MAX_PIECE_BYTES);
    return lampo_divide_up(largest, ranks * LAMPO_TILE_BYTES);
}

static struct lampo_rings plan_rings(uint64_t largest, uint32_t ranks, uint32_t warps) {
    if (largest == 0)
        return (struct lampo_rings){0};
    uint64_t most_channels = MIN(warps / (2 * ranks - 1), LAMPO_MAX_CHANNELS);
    /* One fewer of the very largest, or a depth that is a power of two would double. */
    uint64_t messages = MAX(MIN(AMPLE_RING_BYTES / largest, MESSAGES_AHEAD - 1), 1);
    uint64_t chunks = lampo_divide_up(largest, LAMPO_CHUNK_BYTES);
    uint32_t depth = MESSAGES_AHEAD;
    while (depth / messages * most_channels < chunks)
        depth *= 2;
    return (struct lampo_rings){.channels = lampo_divide_up(chunks, depth / messages),
                                .depth = depth};
}

/* What one rank can send in a shared launch. The deep buffers take six times that for each sender,
 * which is what the rings of this many ranks leave of 32 MiB. */
static uint32_t shared_tiles(const struct lampo_layout *layout) {
    uint32_t bytes = layout->buffer_tiles > 1 && layout->buffer_tiles <= 4 ? 1 << 20 : 512 << 10;
    return bytes / LAMPO_TILE_BYTES / layout->buffer_tiles;
}

uint32_t lampo_layout_sharers(const struct lampo_layout *layout, uint32_t tile) {
    uint32_t sharers = LAMPO_LISTED_CALLS;
    while (sharers * (tile + 1) > shared_tiles(layout))
        sharers /= 2;
    return sharers;
}

/* Returns where the slots end. `rotas` may be NULL. A rank can be a launch ahead of a peer, so a
 * tile has buffers for two launches' calls. They lie together, which keeps a small call in one
 * page. */
static uint32_t lay_out_slots(const struct lampo_layout *layout, struct lampo_rota *rotas) {
    uint32_t buffer_bytes = layout->buffer_tiles * LAMPO_TILE_BYTES;
    uint32_t first = layout->slots;
    for (uint32_t i = 0; i < lampo_rota_count(layout); i++) {
        bool deep = i < layout->deep_tiles;
        uint32_t end = first + 2 * (deep ? lampo_layout_sharers(layout, i) : 1) * buffer_bytes;
        if (rotas)
            rotas[i] = (struct lampo_rota){.turn = first, .first = first, .end = end};
        first = deep ? end : end + buffer_bytes;
    }
    return first;
}

void lampo_layout_rotas(const struct lampo_layout *layout, struct lampo_rota *rotas) {
    lay_out_slots(layout, rotas);
}

struct lampo_layout lampo_layout_plan(const struct lampo_route_settings *settings, int ranks,
                                      int blocks) {
    /* Only multicast sends to the sender, and two ranks never use it. */
    struct lampo_layout layout = {.blocks = MIN(blocks, LAMPO_MAX_BLOCKS),
                                  .slot_tiles = slot_tiles(settings, ranks),
                                  .buffer_tiles = ranks == 2 ? 1 : ranks};
    layout.deep_tiles = MIN(shared_tiles(&layout) / 2, layout.slot_tiles / 2);
    layout.slots = lampo_round_up(sizeof(struct lampo_header) +
                                      lampo_rota_count(&layout) * sizeof(struct lampo_rota),
                                  LAMPO_TILE_BYTES);
    layout.rings =
        plan_rings(settings->limit[LAMPO_LIMIT_MESSAGE], ranks, lampo_most_warps(&layout));
    layout.rings.offset = lay_out_slots(&layout, NULL);
    uint32_t ring_tiles = (ranks - 1U) * layout.rings.channels * layout.rings.depth;
    layout.marks = layout.rings.offset + ring_tiles * LAMPO_TILE_BYTES;
    layout.bytes = layout.marks + layout.rings.offset / LAMPO_CELL_BYTES;
    return layout;
}

struct lampo_slots lampo_layout_slots(const struct lampo_layout *layout,
                                      const struct lampo_peers *peers, char *multicast) {
    uint32_t everyone = (1U << peers->ranks) - 1;
    uint32_t others = everyone & ~(1U << peers->rank);
    bool is_pair = layout->buffer_tiles == 1;
    size_t own_slot = is_pair ? 0 : (size_t)peers->rank * LAMPO_TILE_BYTES;
    /* In a pair, rank 1's slot must come first in rank 0's buffers. */
    size_t absent_slots = is_pair && peers->rank == 0 ? LAMPO_TILE_BYTES : 0;
    return (struct lampo_slots){
        .inbox = peers->own - absent_slots,
        .outbox = peers->base + own_slot,
        .multicast = multicast ? multicast + own_slot : NULL,
        .rotas =
            (struct lampo_rota *)(peers->own + sizeof(struct lampo_header)) + layout->deep_tiles,
        .marks = layout->marks,
        .buffer_bytes = layout->buffer_tiles * LAMPO_TILE_BYTES,
        .others = others,
        .audience = multicast ? everyone : others,
        .direct = multicast ? 0 : others};
}
