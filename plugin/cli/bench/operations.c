#include "cli/bench/operations.h"

#include "cli/bench/fused.h"
#include "cli/bench/grouped.h"

#include <sys/param.h>

enum { WITH_ALL_TO_ALL = NCCL_VERSION(2, 28, 0) };

/* The arguments that most of NCCL's calls start and end with. */
#define DATA call->send, call->recv, point->count, point->type
#define WHERE call->comm, call->stream

static void shape_in_shares(struct point *point, int sent, int received) {
    size_t size = types[point->type].size, shares = MAX(sent, received);
    point->count = MAX(point->bytes / size / shares, 1);
    point->send_count = point->count * sent;
    point->recv_count = point->count * received;
    point->bytes = point->count * shares * size;
}

static void one_to_one(struct point *point) {
    shape_in_shares(point, 1, 1);
}

static void one_to_many(struct point *point) {
    shape_in_shares(point, 1, point->ranks);
}

static void many_to_one(struct point *point) {
    shape_in_shares(point, point->ranks, 1);
}

static void many_to_many(struct point *point) {
    shape_in_shares(point, point->ranks, point->ranks);
}

static size_t share_offset(const struct point *point, int share) {
    return share * point->count * types[point->type].size;
}

static void issue_all_reduce(const struct point *point, const struct call *call) {
    NCCL(call->nccl->AllReduce(DATA, point->reduction, WHERE));
}

static void describe_all_reduce(struct data *data, const struct point *point, int rank) {
    (void)rank;
    data_output(data, 0, SOURCE_REDUCED, 0, point->recv_count);
}

static void issue_reduce(const struct point *point, const struct call *call) {
    NCCL(call->nccl->Reduce(DATA, point->reduction, point->root, WHERE));
}

static void describe_reduce(struct data *data, const struct point *point, int rank) {
    if (rank == point->root)
        describe_all_reduce(data, point, rank);
}

static void issue_reduce_scatter(const struct point *point, const struct call *call) {
    NCCL(call->nccl->ReduceScatter(DATA, point->reduction, WHERE));
}

static void describe_reduce_scatter(struct data *data, const struct point *point, int rank) {
    data_output(data, 0, SOURCE_REDUCED, rank * point->count, point->count);
}

static void issue_all_gather(const struct point *point, const struct call *call) {
    NCCL(call->nccl->AllGather(DATA, WHERE));
}

static void describe_all_gather(struct data *data, const struct point *point, int rank) {
    (void)rank;
    for (int peer = 0; peer < point->ranks; peer++)
        data_output(data, peer * point->count, peer, 0, point->count);
}

static void issue_gather(const struct point *point, const struct call *call) {
    NCCL(call->nccl->Gather(DATA, point->root, WHERE));
}

static void describe_gather(struct data *data, const struct point *point, int rank) {
    if (rank == point->root)
        describe_all_gather(data, point, rank);
}

static void issue_broadcast(const struct point *point, const struct call *call) {
    NCCL(call->nccl->Broadcast(DATA, point->root, WHERE));
}

static void describe_broadcast(struct data *data, const struct point *point, int rank) {
    (void)rank;
    data_output(data, 0, point->root, 0, point->count);
}

static void issue_scatter(const struct point *point, const struct call *call) {
    NCCL(call->nccl->Scatter(DATA, point->root, WHERE));
}

static void describe_scatter(struct data *data, const struct point *point, int rank) {
    data_output(data, 0, point->root, rank * point->count, point->count);
}

static void issue_all_to_all(const struct point *point, const struct call *call) {
    NCCL(call->nccl->AlltoAll(DATA, WHERE));
}

static size_t message_count(const struct point *point, int from, int to) {
    static const size_t eighths[] = {8, 0, 1, 3};
    if (point->operation != &operations[OP_ALL_TO_ALL_LOPSIDED])
        return point->count;
    return point->count * eighths[(from + 3 * to + 1) % 4] / 8;
}

static void issue_all_to_all_group(const struct point *point, const struct call *call) {
    NCCL(call->nccl->GroupStart());
    for (int peer = 0; peer < point->ranks; peer++) {
        NCCL(call->nccl->Send(call->send + share_offset(point, peer),
                              message_count(point, call->rank, peer), point->type, peer, WHERE));
        NCCL(call->nccl->Recv(call->recv + share_offset(point, peer),
                              message_count(point, peer, call->rank), point->type, peer, WHERE));
    }
    NCCL(call->nccl->GroupEnd());
}

static void describe_all_to_all(struct data *data, const struct point *point, int rank) {
    for (int peer = 0; peer < point->ranks; peer++)
        data_output(data, peer * point->count, peer, rank * point->count,
                    message_count(point, peer, rank));
}

static int neighbour(const struct point *point, int rank, int step) {
    return (rank + step + point->ranks) % point->ranks;
}

static void issue_sendrecv(const struct point *point, const struct call *call) {
    int next = neighbour(point, call->rank, 1), previous = neighbour(point, call->rank, -1);
    NCCL(call->nccl->GroupStart());
    NCCL(call->nccl->Send(call->send, point->count, point->type, next, WHERE));
    NCCL(call->nccl->Recv(call->recv, point->count, point->type, previous, WHERE));
    NCCL(call->nccl->GroupEnd());
}

static void describe_sendrecv(struct data *data, const struct point *point, int rank) {
    data_output(data, 0, neighbour(point, rank, -1), 0, point->count);
}

// clang-format off
const struct operation operations[OPERATIONS] = {
    [OP_ALL_REDUCE] = {"all_reduce", one_to_one, issue_all_reduce, describe_all_reduce,
        lampoOpAllReduce, BUS_SHARES_TWICE, .reduces = true, .in_place = true},
    [OP_ALL_GATHER] = {"all_gather", one_to_many, issue_all_gather, describe_all_gather,
        lampoOpAllGather, BUS_SHARES, .in_place = true},
    [OP_REDUCE_SCATTER] = {"reduce_scatter", many_to_one, issue_reduce_scatter, describe_reduce_scatter,
        lampoOpReduceScatter, BUS_SHARES, .reduces = true, .in_place = true},
    [OP_BROADCAST] = {"broadcast", one_to_one, issue_broadcast, describe_broadcast,
        lampoOpBroadcast, BUS_WHOLE, .in_place = true},
    [OP_REDUCE] = {"reduce", one_to_one, issue_reduce, describe_reduce,
        lampoOpReduce, BUS_WHOLE, .reduces = true, .in_place = true},
    [OP_GATHER] = {"gather", one_to_many, issue_gather, describe_gather,
        lampoOpGather, BUS_SHARES, .in_place = true, .first_nccl = WITH_ALL_TO_ALL},
    [OP_SCATTER] = {"scatter", many_to_one, issue_scatter, describe_scatter,
        lampoOpScatter, BUS_SHARES, .in_place = true, .first_nccl = WITH_ALL_TO_ALL},
    [OP_ALL_TO_ALL] = {"all_to_all", many_to_many, issue_all_to_all, describe_all_to_all,
        lampoOpAlltoAll, BUS_SHARES, .first_nccl = WITH_ALL_TO_ALL},
    [OP_ALL_TO_ALL_GROUP] = {"all_to_all_group", many_to_many, issue_all_to_all_group, describe_all_to_all,
        lampoOpSend, .bus = BUS_SHARES},
    [OP_ALL_TO_ALL_LOPSIDED] = {"all_to_all_lopsided", many_to_many, issue_all_to_all_group, describe_all_to_all,
        lampoOpSend, .bus = BUS_SHARES},
    [OP_SENDRECV] = {"sendrecv", one_to_one, issue_sendrecv, describe_sendrecv,
        lampoOpSend, .bus = BUS_WHOLE},
    [OP_ALL_REDUCE_GROUP] = {"all_reduce_group", shape_group, issue_group, describe_group,
        lampoOpAllReduce, BUS_SHARES_TWICE, .reduces = true, .in_place = true, .each = OP_ALL_REDUCE},
    [OP_ALL_GATHER_GROUP] = {"all_gather_group", shape_group, issue_group, describe_group,
        lampoOpAllGather, BUS_SHARES, .each = OP_ALL_GATHER},
    [OP_REDUCE_SCATTER_GROUP] = {"reduce_scatter_group", shape_group, issue_group, describe_group,
        lampoOpReduceScatter, BUS_SHARES, .reduces = true, .each = OP_REDUCE_SCATTER},
    [OP_BROADCAST_GROUP] = {"broadcast_group", shape_group, issue_group, describe_group,
        lampoOpBroadcast, BUS_WHOLE, .in_place = true, .each = OP_BROADCAST},
    [OP_ALL_REDUCE_RMSNORM] = {"all_reduce_rmsnorm", shape_norm, issue_norm, describe_norm,
        lampoOpAllReduceRmsNorm, BUS_SHARES_TWICE, .reduces = true, .on_rows = true},
    [OP_ALL_REDUCE_ROWS] = {"all_reduce_rows", one_to_one, issue_all_reduce, describe_all_reduce,
        lampoOpAllReduce, BUS_SHARES_TWICE, .reduces = true, .on_rows = true},
    [OP_ALL_TO_ALL_STRIDED] = {"all_to_all_strided", shape_strided, issue_strided, describe_strided,
        lampoOpAlltoAllStrided, BUS_SHARES, .on_rows = true},
};
// clang-format on
