#include "route/list.h"

/* Off the root, one of a rooted call's buffers may be NULL, which overlaps no real buffer. */
static struct lampo_span span_of(const struct lampo_call *call, enum lampo_direction direction,
                                 int ranks) {
    const void *data = direction == LAMPO_SEND ? call->send : call->recv;
    uint64_t parts = lampo_op_traits[call->op].has_parts[direction] ? ranks : 1;
    return lampo_span_of(data, data ? parts * lampo_part_bytes(call) : 0);
}

/* Listed calls run side by side, so none may use what another writes. */
static bool depends_on(const struct lampo_call_list *list, struct lampo_span input,
                       struct lampo_span output) {
    for (uint32_t i = 0; i < list->count; i++)
        if (lampo_spans_overlap(input, list->outputs[i]) ||
            lampo_spans_overlap(output, list->outputs[i]) ||
            lampo_spans_overlap(output, list->inputs[i]))
            return true;
    return false;
}

/* A call that can be one of n weighs 1/n of a full list, so no tile gets too many calls. */
static uint32_t weight_of(const struct lampo_layout *layout, uint32_t tiles) {
    return LAMPO_LISTED_CALLS / lampo_layout_sharers(layout, tiles - 1);
}

bool lampo_list_add(struct lampo_call_list *list, const struct lampo_layout *layout, int ranks,
                    const struct lampo_call *call, lampoPath_t path) {
    uint64_t tiles = lampo_divide_up(lampo_part_bytes(call), LAMPO_TILE_BYTES);
    if (!lampo_is_deep(layout, path, tiles) || call->norm || tiles == 0 ||
        list->tiles + tiles > lampo_most_warps(layout))
        return false;
    uint32_t weight = list->weight + weight_of(layout, tiles);
    struct lampo_span input = span_of(call, LAMPO_SEND, ranks);
    struct lampo_span output = span_of(call, LAMPO_RECEIVE, ranks);
    if (weight > LAMPO_LISTED_CALLS || depends_on(list, input, output))
        return false;
    list->tiles += tiles;
    list->weight = weight;
    list->inputs[list->count] = input;
    list->outputs[list->count] = output;
    list->calls[list->count++] = call;
    return true;
}
