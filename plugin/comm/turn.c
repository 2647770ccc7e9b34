/* A batch's launches, one at a time. */
#include "comm/batch.h"
#include "comm/comm.h"
#include "platform/context.h"
#include "platform/trace.h"

/* Moves `*position` on to a served collective, and returns it; or NULL. */
static const struct lampo_routed_call *find_collective(const struct lampo_batch *batch,
                                                       size_t *position) {
    for (; batch->has_served_collectives && *position < batch->calls.count; ++*position) {
        const struct lampo_routed_call *routed = &batch->calls.items[*position];
        if (routed->route.path != lampoPathNccl && !lampo_op_is_messages(routed->call.op))
            return routed;
    }
    return NULL;
}

/* Launches the collective at the turn's call, and with it those next that can share its launch.
 * Leaves the turn at the last of them. */
static CUresult launch_collectives(struct lampo_comm *comm, const struct lampo_launcher *launcher) {
    struct lampo_batch *batch = &comm->batch;
    const struct lampo_routed_call *first = &batch->calls.items[batch->turn.call];
    struct lampo_call_list list;
    lampo_list_clear(&list);
    for (size_t position = batch->turn.call; batch->calls.count > 1; position++) {
        const struct lampo_routed_call *next = find_collective(batch, &position);
        if (!next || !lampo_list_add(&list, &comm->resources->layout, comm->ranks, &next->call,
                                     next->route.path))
            break;
        batch->turn.call = position;
    }
    return list.count > 1 ? lampo_launch_list(launcher, &list)
                          : lampo_launch_collective(launcher, &first->call, first->route.path);
}

static CUresult launch_next(struct lampo_comm *comm, const struct lampo_routed_call *collective) {
    struct lampo_batch *batch = &comm->batch;
    lampoOp_t op = collective ? collective->call.op : batch->message_op;
    struct lampo_launcher launcher = {
        .resources = comm->resources,
        .stream = batch->streams.forked ? batch->streams.side : batch->streams.place.stream,
        .tally = &comm->stats.tally[op][collective ? collective->route.path : lampoPathFifo],
        .progress = &batch->turn.progress};
    bool traced = lampo_comm_settings(comm)->nvtx;
    lampo_trace_begin(traced, op);
    CUresult result = collective ? launch_collectives(comm, &launcher)
                                 : lampo_launch_messages(&launcher, &batch->queues);
    lampo_trace_end(traced);
    return result;
}

static CUresult begin(struct lampo_comm *comm) {
    struct lampo_batch *batch = &comm->batch;
    struct lampo_streams *streams = &batch->streams;
    LAMPO_EACH (routed, &batch->calls)
        lampo_comm_count(comm, &routed->call, routed->route);
    streams->forked = batch->timing == LAMPO_BESIDE && lampo_batch_has_served(batch);
    streams->shared = batch->has_forwarded;
    batch->turn.begun = true;
    batch->turn.finished = !lampo_batch_has_served(batch);
    return lampo_streams_open(streams, &comm->order, comm->resources);
}

static CUresult take_turn(struct lampo_comm *comm) {
    struct lampo_batch *batch = &comm->batch;
    if (!batch->turn.begun)
        LAMPO_CU_TRY(begin(comm));
    if (batch->turn.finished)
        return CUDA_SUCCESS;
    const struct lampo_routed_call *collective = find_collective(batch, &batch->turn.call);
    LAMPO_CU_TRY(launch_next(comm, collective));
    if (batch->turn.progress == 0) {
        batch->turn.call += collective != NULL;
        batch->turn.finished = !collective || (!find_collective(batch, &batch->turn.call) &&
                                               !batch->has_served_messages);
    }
    return CUDA_SUCCESS;
}

ncclResult_t lampo_batch_take_turn(struct lampo_comm *comm) {
    bool pushed = lampo_context_enter(comm->resources->gpu->context);
    CUresult result = take_turn(comm);
    lampo_context_leave(pushed);
    comm->batch.turn.finished |= result != CUDA_SUCCESS;
    return lampo_cuda_result(result, comm->device);
}
