/* One call to a collective, a send or a receive. */
#ifndef LAMPO_ROUTE_CALL_H
#define LAMPO_ROUTE_CALL_H

#include "kernels/abi.h"
#include "lampo.h"

#include <stdbool.h>

struct lampo_call {
    const void *send;
    void *recv;
    size_t count;
    lampoOp_t op;
    ncclDataType_t type;
    ncclRedOp_t reduction;
    int root; /* The peer, in a send or a receive. */
    cudaStream_t stream;
    const ncclCollConfig_t *config;
    const struct lampo_norm *norm; /* Set where the norm runs in the all-reduce's kernel. */
    const struct lampo_strided_shape *shape; /* Set in a strided all-to-all that is served. */
};

/* The functions below are inline, since a group of messages goes through them many times over. */
extern const uint8_t lampo_bytes_by_type[LAMPO_TYPES];
extern const struct lampo_op_traits {
    bool has_parts[2]; /* Which buffers hold a part for each rank. */
    bool reduces;
    bool is_messages;
} lampo_op_traits[lampoNumOps];

/* 0 for an unknown type. */
static inline size_t lampo_type_bytes(ncclDataType_t type) {
    return (unsigned)type < LAMPO_TYPES ? lampo_bytes_by_type[type] : 0;
}

static inline uint64_t lampo_saturating_product(uint64_t a, uint64_t b) {
    uint64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

/* The bytes that `count` stands for, or UINT64_MAX if they overflow. */
static inline uint64_t lampo_part_bytes(const struct lampo_call *call) {
    return lampo_saturating_product(call->count, lampo_type_bytes(call->type));
}

static inline bool lampo_op_has_parts(lampoOp_t op) {
    return lampo_op_traits[op].has_parts[LAMPO_SEND] ||
           lampo_op_traits[op].has_parts[LAMPO_RECEIVE];
}

/* Of the larger buffer. */
static inline uint64_t lampo_call_bytes(const struct lampo_call *call, int ranks) {
    return lampo_saturating_product(lampo_part_bytes(call),
                                    lampo_op_has_parts(call->op) ? ranks : 1);
}

static inline bool lampo_op_reduces(lampoOp_t op) {
    return lampo_op_traits[op].reduces;
}

/* Whether NCCL lowers the operation to sends and receives. */
static inline bool lampo_op_is_messages(lampoOp_t op) {
    return lampo_op_traits[op].is_messages;
}

/* The peers, as bit masks, that a rank sends to and receives from. */
struct lampo_partners {
    uint32_t of[2]; /* By LAMPO_SEND and LAMPO_RECEIVE. */
};

/* The call must be messages, and its root a rank. */
static inline struct lampo_partners lampo_call_partners(const struct lampo_call *call, int rank,
                                                        int ranks) {
    uint32_t root = 1U << call->root;
    if (call->op == lampoOpSend)
        return (struct lampo_partners){{root, 0}};
    if (call->op == lampoOpRecv)
        return (struct lampo_partners){{0, root}};
    /* NCCL drops an empty collective, but queues an empty send or receive. */
    if (call->count == 0)
        return (struct lampo_partners){{0, 0}};
    uint32_t everyone = (1U << ranks) - 1;
    uint32_t everyone_at_root = rank == call->root ? everyone : 0;
    if (call->op == lampoOpGather)
        return (struct lampo_partners){{root, everyone_at_root}};
    if (call->op == lampoOpScatter)
        return (struct lampo_partners){{everyone_at_root, root}};
    return (struct lampo_partners){{everyone, everyone}};
}

/* Where the message to or from one partner lies. */
static inline char *lampo_message_data(const struct lampo_call *call,
                                       enum lampo_direction direction, int peer) {
    char *buffer = direction == LAMPO_SEND ? (char *)call->send : call->recv;
    return lampo_op_traits[call->op].has_parts[direction] ? buffer + peer * lampo_part_bytes(call)
                                                          : buffer;
}

#endif
