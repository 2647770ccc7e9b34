/* Keeps one communicator's calls in issue order across streams and graph launches, as NCCL does. */
#ifndef LAMPO_COMM_ORDER_H
#define LAMPO_COMM_ORDER_H

#include "platform/driver.h"
#include "platform/list.h"

/* Where a call is issued. */
struct lampo_place {
    CUstream stream;
    unsigned long long stream_id; /* Outside a capture. Handles are reused; ids are not. */
    CUgraph graph;                /* NULL unless the stream is being captured. */
    cuuint64_t capture_id;
};

struct lampo_capture {
    cuuint64_t id;
    bool in_use;
    CUstream stream;              /* Of its latest call. */
    CUstream side;                /* Made at its first mixed group. */
    CUevent latest;               /* Captured behind that call. */
    CUgraphNode record;           /* The graph's one node that records the order event. */
    LAMPO_LIST(CUgraphNode) tail; /* What that node follows. */
};

enum { LAMPO_CAPTURES = 8 };

struct lampo_order {
    CUevent event;                /* Recorded behind the latest eager call or graph launch. */
    bool graph_mixing;            /* Off where the program orders its graphs itself. */
    unsigned long long stream_id; /* Of the latest eager call, if `ever_eager`. */
    bool ever_eager;
    bool ever_captured;
    struct lampo_capture captures[LAMPO_CAPTURES]; /* The latest: their ends cannot be seen. */
    unsigned next_capture;
    _Atomic int graphs; /* Living graphs that hold calls, counted only with no graph mixing. */
};

CUresult lampo_place_of(CUstream stream, struct lampo_place *place);

/* Work that goes to the place between these two follows earlier calls, and precedes later ones. */
CUresult lampo_order_begin(struct lampo_order *order, const struct lampo_place *place);
CUresult lampo_order_end(struct lampo_order *order, const struct lampo_place *place);

/* After lampo_order_begin in a capture. A stream that joins a capture stays in it until it ends,
 * and so cannot also serve eager calls or another capture. */
CUresult lampo_order_side_stream(struct lampo_order *order, const struct lampo_place *place,
                                 CUstream *side);

void lampo_order_free(struct lampo_order *order);

#endif
