/* One line of the benchmark: a call, and how it is timed. */
#ifndef LAMPO_CLI_BENCH_POINT_H
#define LAMPO_CLI_BENCH_POINT_H

#include "cli/bench/types.h"
#include "kernels/abi.h"

enum mode { MODE_GRAPH, MODE_SPACED, MODE_BUSY, MODE_EAGER, MODE_HOST, MODES };

struct point {
    const struct operation *operation;
    enum mode mode;
    int ranks;
    int root;
    int grouped; /* The calls in a group of collectives. */
    ncclDataType_t type;
    ncclRedOp_t reduction;
    bool in_place;
    size_t offset;                 /* Of both buffers from an aligned address, in elements. */
    size_t count;                  /* The call's count argument. */
    size_t tokens, hidden;         /* Of an operation on rows. */
    size_t send_count, recv_count; /* The elements in each buffer. */
    size_t bytes;                  /* The size that is reported. */
};

#endif
