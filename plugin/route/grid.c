#include "route/grid.h"

#include <sys/param.h>

/* Narrow blocks spread the traffic over more SMs, but each block takes time to start. These widths
 * were the quickest on an H100. */
enum { CELLS_WIDTH = 128, MESSAGES_WIDTH = 256 };

static struct lampo_grid spread(uint32_t threads, uint32_t least_width, uint32_t most_blocks) {
    uint32_t width = MAX(MIN(least_width, threads), lampo_divide_up(threads, most_blocks));
    width = MIN(lampo_round_up(width, LAMPO_WARP), LAMPO_BLOCK_THREADS);
    return (struct lampo_grid){MIN(lampo_divide_up(threads, width), most_blocks), width};
}

struct lampo_grid lampo_grid_for_cells(const struct lampo_layout *layout, uint32_t cells) {
    return spread(cells, CELLS_WIDTH, layout->blocks);
}

struct lampo_grid lampo_grid_for_messages(const struct lampo_layout *layout, uint32_t routes,
                                          uint32_t bytes) {
    uint32_t channels = MIN(lampo_divide_up(bytes, LAMPO_CHUNK_BYTES), layout->rings.channels);
    return spread(channels * routes * LAMPO_WARP, MESSAGES_WIDTH, layout->blocks);
}

bool lampo_needs_batches(const struct lampo_layout *layout, uint32_t bytes) {
    return bytes > layout->rings.channels * LAMPO_CHUNK_BYTES;
}

bool lampo_norm_fuses(const struct lampo_layout *layout, int ranks, lampoPath_t path,
                      const struct lampo_norm *norm) {
    uint64_t tiles = (uint64_t)norm->rows * norm->row_tiles;
    /* Two-shot hears from a rank only if it has a tile to reduce. */
    if (path == lampoPathNccl || (path == lampoPathTwoShot && tiles < (uint64_t)ranks))
        return false;
    /* Each further cell for a thread is more round trips than a second kernel costs. */
    return tiles <= MIN(lampo_most_warps(layout), LAMPO_FUSED_TILES) && tiles <= layout->slot_tiles;
}
