/* What the benchmark can time: how each operation is sized, issued and checked. */
#ifndef LAMPO_CLI_BENCH_OPERATIONS_H
#define LAMPO_CLI_BENCH_OPERATIONS_H

#include "cli/bench/api.h"
#include "cli/bench/data.h"

struct call {
    const struct nccl_calls *nccl;
    ncclComm_t comm;
    cudaStream_t stream;
    int rank;
    char *send, *recv;
};

/* nccl-tests' factors from algorithm bandwidth to bus bandwidth: 1, (n-1)/n and 2(n-1)/n. */
enum bus { BUS_WHOLE, BUS_SHARES, BUS_SHARES_TWICE };

struct operation {
    const char *name;
    /* Sets the point's counts, from its `bytes` or from its `tokens` and `hidden`. */
    void (*shape)(struct point *point);
    void (*issue)(const struct point *point, const struct call *call);
    /* Says what the output must be. The send buffer already holds the rank's own source. */
    void (*describe)(struct data *data, const struct point *point, int rank);
    lampoOp_t counted_as;
    enum bus bus;
    bool reduces, in_place, on_rows;
    int each;       /* In a group of collectives, the operation of each call. */
    int first_nccl; /* The version code that it needs, or 0. */
};

enum operation_id {
    OP_ALL_REDUCE,
    OP_ALL_GATHER,
    OP_REDUCE_SCATTER,
    OP_BROADCAST,
    OP_REDUCE,
    OP_GATHER,
    OP_SCATTER,
    OP_ALL_TO_ALL,
    OP_ALL_TO_ALL_GROUP,
    OP_ALL_TO_ALL_LOPSIDED,
    OP_SENDRECV,
    OP_ALL_REDUCE_GROUP,
    OP_ALL_GATHER_GROUP,
    OP_REDUCE_SCATTER_GROUP,
    OP_BROADCAST_GROUP,
    OP_ALL_REDUCE_RMSNORM,
    OP_ALL_REDUCE_ROWS, /* The fused norm's all-reduce alone. */
    OP_ALL_TO_ALL_STRIDED,
    OPERATIONS
};

extern const struct operation operations[OPERATIONS];

#endif
