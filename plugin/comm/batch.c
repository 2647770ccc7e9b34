#include "comm/batch.h"

#include "comm/comm.h"
#include "comm/forward.h"
#include "platform/context.h"

/* Inlined for each direction, in which a send or a receive has one peer or none. */
static inline bool note_direction(struct lampo_comm *comm, const struct lampo_call *call,
                                  enum lampo_direction direction, uint32_t peers,
                                  uint32_t served_bytes) {
    struct lampo_batch *batch = &comm->batch;
    if (peers == 0)
        return true;
    batch->used.of[direction] |= peers;
    batch->with_self[direction] += peers >> comm->rank & 1;
    for (; peers != 0 && served_bytes > 0; peers &= peers - 1) {
        int peer = __builtin_ctz(peers);
        struct lampo_extent extent = {lampo_message_data(call, direction, peer), served_bytes};
        if (!LAMPO_APPEND(&batch->queues.of[direction][peer], extent))
            return false;
    }
    return true;
}

static bool note_messages(struct lampo_comm *comm, const struct lampo_call *call, bool served) {
    struct lampo_partners partners = lampo_call_partners(call, comm->rank, comm->ranks);
    uint32_t bytes = served ? lampo_part_bytes(call) : 0;
    if (served && !comm->batch.has_served_messages) {
        comm->batch.has_served_messages = true;
        comm->batch.message_op = call->op;
    }
    return note_direction(comm, call, LAMPO_SEND, partners.of[LAMPO_SEND], bytes) &&
           note_direction(comm, call, LAMPO_RECEIVE, partners.of[LAMPO_RECEIVE], bytes);
}

/* The peers that this batch is first to use. Both ends of a pair see the same first message, and so
 * agree on whether an empty one precedes it. */
static uint32_t new_peers(const struct lampo_comm *comm, enum lampo_direction direction) {
    const struct lampo_batch *batch = &comm->batch;
    uint32_t peers =
        batch->used.of[direction] & ~batch->connected.of[direction] & ~(1U << comm->rank);
    return peers && lampo_serves_messages(&comm->policy) ? peers : 0;
}

bool lampo_batch_connects(const struct lampo_comm *comm) {
    return new_peers(comm, LAMPO_SEND) || new_peers(comm, LAMPO_RECEIVE);
}

static ncclResult_t add_doubtful(struct lampo_comm *comm, const struct lampo_call *call,
                                 bool grouped) {
    struct lampo_batch *batch = &comm->batch;
    ncclResult_t result = ncclSuccess;
    /* Earlier calls go first, because NCCL keeps each pair's messages in order. */
    if (grouped) {
        batch->has_handed_over = true;
        result = lampo_batch_connect(comm);
        result = lampo_worse(result, lampo_batch_hand_over(comm, false));
    }
    /* These messages connect their pairs themselves. */
    if (lampo_op_is_messages(call->op) && call->config && call->root >= 0 &&
        call->root < comm->ranks) {
        note_messages(comm, call, false);
        for (int direction = LAMPO_SEND; direction <= LAMPO_RECEIVE; direction++)
            batch->connected.of[direction] |= batch->used.of[direction];
    }
    return result;
}

ncclResult_t lampo_batch_add(struct lampo_comm *comm, const struct lampo_call *call, bool grouped) {
    struct lampo_batch *batch = &comm->batch;
    struct lampo_route route = lampo_route_call(&comm->policy, call);
    bool served = route.path != lampoPathNccl;
    if (!lampo_streams_add(&batch->streams, call->stream) ||
        !LAMPO_APPEND(&batch->calls, (struct lampo_routed_call){*call, route, false}))
        return ncclSystemError;
    batch->has_forwarded |= !served;
    if (route.doubtful)
        return add_doubtful(comm, call, grouped);
    if (lampo_op_is_messages(call->op))
        return note_messages(comm, call, served) ? ncclSuccess : ncclSystemError;
    batch->has_served_collectives |= served;
    return ncclSuccess;
}

bool lampo_batch_is_legal(struct lampo_comm *comm) {
    struct lampo_batch *batch = &comm->batch;
    bool pushed = lampo_context_enter(comm->resources->gpu->context);
    bool located = lampo_streams_locate(&batch->streams);
    lampo_context_leave(pushed);
    return located && batch->with_self[LAMPO_SEND] == batch->with_self[LAMPO_RECEIVE] &&
           batch->queues.of[LAMPO_SEND][comm->rank].count ==
               batch->queues.of[LAMPO_RECEIVE][comm->rank].count;
}

ncclResult_t lampo_batch_connect(struct lampo_comm *comm) {
    struct lampo_batch *batch = &comm->batch;
    /* NCCL refuses a group whose streams are captured only in part. */
    struct lampo_call empty = {.type = ncclUint8,
                               .stream = batch->has_handed_over ? batch->streams.named.items[0]
                                                                : comm->resources->connect_stream};
    ncclResult_t result = ncclSuccess;
    for (int direction = LAMPO_SEND; direction <= LAMPO_RECEIVE; direction++) {
        empty.op = direction == LAMPO_SEND ? lampoOpSend : lampoOpRecv;
        uint32_t peers = new_peers(comm, direction);
        for (empty.root = 0; empty.root < comm->ranks; empty.root++)
            if (peers >> empty.root & 1)
                result = lampo_worse(result, lampo_forward(comm->nccl, comm->handle, &empty));
        batch->connected.of[direction] |= peers;
    }
    return result;
}

ncclResult_t lampo_batch_hand_over(struct lampo_comm *comm, bool all) {
    ncclResult_t result = ncclSuccess;
    if (!all && !comm->batch.has_forwarded)
        return result;
    LAMPO_EACH (routed, &comm->batch.calls) {
        if (routed->handed_over || (routed->route.path != lampoPathNccl && !all))
            continue;
        routed->handed_over = true;
        result = lampo_worse(result, lampo_forward(comm->nccl, comm->handle, &routed->call));
    }
    return result;
}

static ncclResult_t close_streams(struct lampo_comm *comm) {
    bool pushed = lampo_context_enter(comm->resources->gpu->context);
    CUresult result = lampo_streams_close(&comm->batch.streams, &comm->order, comm->resources);
    lampo_context_leave(pushed);
    comm->batch.streams.named.count = 0;
    return lampo_cuda_result(result, comm->device);
}

ncclResult_t lampo_batch_end(struct lampo_comm *comm, ncclResult_t result) {
    const struct lampo_streams *streams = &comm->batch.streams;
    if (result != ncclInProgress || !streams->is_open || !(streams->forked || streams->shared))
        return close_streams(comm);
    pthread_mutex_lock(&comm->state_lock);
    comm->batch.awaits_nccl = true;
    pthread_mutex_unlock(&comm->state_lock);
    return ncclSuccess;
}

ncclResult_t lampo_batch_end_late(struct lampo_comm *comm) {
    if (!comm->batch.awaits_nccl)
        return ncclSuccess;
    ncclResult_t result = close_streams(comm);
    comm->batch.awaits_nccl = false;
    return result;
}

ncclResult_t lampo_batch_await(struct lampo_comm *comm) {
    ncclResult_t state = ncclSuccess;
    while (comm->batch.awaits_nccl && !comm->closed) {
        state = lampo_comm_state(comm);
        if (state == ncclInProgress)
            lampo_pause();
    }
    return state == ncclInProgress ? ncclSuccess : state;
}

void lampo_batch_clear(struct lampo_batch *batch) {
    batch->calls.count = 0;
    for (int peer = 0; peer < LAMPO_MAX_RANKS; peer++)
        batch->queues.of[LAMPO_SEND][peer].count = batch->queues.of[LAMPO_RECEIVE][peer].count = 0;
    batch->has_served_collectives = batch->has_served_messages = false;
    batch->has_forwarded = batch->has_handed_over = false;
    batch->with_self[LAMPO_SEND] = batch->with_self[LAMPO_RECEIVE] = 0;
    batch->used = (struct lampo_partners){{0}};
}

void lampo_batch_free(struct lampo_batch *batch) {
    free(batch->calls.items);
    free(batch->streams.named.items);
    for (int peer = 0; peer < LAMPO_MAX_RANKS; peer++) {
        free(batch->queues.of[LAMPO_SEND][peer].items);
        free(batch->queues.of[LAMPO_RECEIVE][peer].items);
    }
}
