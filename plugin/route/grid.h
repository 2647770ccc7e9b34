/* From an amount of work to a grid. */
#ifndef LAMPO_ROUTE_GRID_H
#define LAMPO_ROUTE_GRID_H

#include "route/call.h"
#include "route/layout.h"

struct lampo_grid {
    uint32_t blocks;
    uint32_t width;
};

struct lampo_grid lampo_grid_for_cells(const struct lampo_layout *layout, uint32_t cells);

/* For `routes` routes whose longest message has `bytes`. */
struct lampo_grid lampo_grid_for_messages(const struct lampo_layout *layout, uint32_t routes,
                                          uint32_t bytes);

/* Whether a message of `bytes` gives some channel more than one chunk. */
bool lampo_needs_batches(const struct lampo_layout *layout, uint32_t bytes);

/* Whether the norm runs in the all-reduce's kernel, rather than in one of its own. */
bool lampo_norm_fuses(const struct lampo_layout *layout, int ranks, lampoPath_t path,
                      const struct lampo_norm *norm);

#endif
