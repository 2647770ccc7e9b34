/* Which of a group's collectives share a launch. Ranks need not agree on this. */
#ifndef LAMPO_ROUTE_LIST_H
#define LAMPO_ROUTE_LIST_H

#include "route/call.h"
#include "route/layout.h"
#include "route/span.h"

struct lampo_call_list {
    uint32_t count;
    uint32_t tiles;  /* Of all the calls together. */
    uint32_t weight; /* LAMPO_LISTED_CALLS when the buffers allow no more. */
    const struct lampo_call *calls[LAMPO_LISTED_CALLS];
    struct lampo_span inputs[LAMPO_LISTED_CALLS];
    struct lampo_span outputs[LAMPO_LISTED_CALLS];
};

/* Leaves the arrays alone, which a lone call should not pay to clear. */
static inline void lampo_list_clear(struct lampo_call_list *list) {
    list->count = list->tiles = list->weight = 0;
}

/* False if the call, a served collective, has to wait for another launch. */
bool lampo_list_add(struct lampo_call_list *list, const struct lampo_layout *layout, int ranks,
                    const struct lampo_call *call, lampoPath_t path);

#endif
