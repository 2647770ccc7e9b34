/* Events, in and out of capture. */
#include "driver/driver.h"

#include <stdlib.h>

static struct pool events = {"event", sizeof(struct CUevent_st), &usage.events, NULL};

CUevent event_check(CUevent event) {
    return pool_check(&events, event);
}

void event_state_drop(struct event_state *state) {
    if (!state || --state->references > 0)
        return;
    op_assign(&state->op, NULL);
    free(state);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    (void)flags;
    ENTER();
    TRY(require_context());
    *event = pool_take(&events);
    (*event)->context = current_context();
    (*event)->state = sim_new(sizeof(struct event_state));
    (*event)->state->references = 1;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
    ENTER();
    event_state_drop(event_check(event)->state);
    set_clear(&event->frontier);
    pool_return(&events, event);
    return CUDA_SUCCESS;
}

static CUresult record_in_capture(CUevent event, CUstream stream, bool external) {
    if (external)
        return capture_add(stream, CU_GRAPH_NODE_TYPE_EVENT_RECORD, NULL, event->state);
    if (stream->capture->invalid)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    event->capture_id = stream->capture->id;
    set_clear(&event->frontier);
    set_add(&event->frontier, stream->frontier.nodes, stream->frontier.count);
    return CUDA_SUCCESS;
}

static CUresult record(CUevent event, CUstream stream, bool external) {
    TRY(stream_resolve(&stream));
    if (event_check(event)->context != stream->context)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(stream_check_legacy_use(stream));
    if (stream->capture)
        return record_in_capture(event, stream, external);
    if (external)
        return CUDA_ERROR_ILLEGAL_STATE;
    stream_append(stream, op_create(stream->context, NULL));
    op_assign(&event->state->op, stream->tail);
    event->capture_id = 0;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER();
    return record(event, stream, false);
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
    ENTER();
    return record(event, stream, flags & CU_EVENT_RECORD_EXTERNAL);
}

static CUresult wait_for_captured(CUstream stream, CUevent event) {
    struct capture *capture = capture_find(event->capture_id);
    if (!capture)
        return CUDA_ERROR_INVALID_VALUE;
    if (stream_is_legacy(stream))
        return capture_fail(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (stream->capture && stream->capture != capture)
        return capture_fail(stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
    if (!stream->capture)
        capture_join(capture, stream);
    set_add(&stream->frontier, event->frontier.nodes, event->frontier.count);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    ENTER();
    TRY(stream_resolve(&stream));
    struct event_state *state = event_check(event)->state;
    TRY(stream_check_legacy_use(stream));
    if (flags & CU_EVENT_WAIT_EXTERNAL)
        return stream->capture ? capture_add(stream, CU_GRAPH_NODE_TYPE_WAIT_EVENT, NULL, state)
                               : CUDA_ERROR_ILLEGAL_STATE;
    if (event->capture_id)
        return wait_for_captured(stream, event);
    if (!state->op)
        return CUDA_SUCCESS;
    if (stream->capture)
        return capture_fail(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    struct op *op = op_create(stream->context, NULL);
    op_follow(op, state->op);
    stream_append(stream, op);
    return CUDA_SUCCESS;
}

static CUresult check_host_use(CUevent event) {
    if (!event_check(event)->capture_id)
        return capture_check_unsafe_call();
    struct capture *capture = capture_find(event->capture_id);
    return capture ? capture_fail(capture, CUDA_ERROR_CAPTURED_EVENT) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuEventQuery(CUevent event) {
    ENTER();
    TRY(check_host_use(event));
    return op_query(event->state->op);
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER();
    TRY(check_host_use(event));
    op_wait(event->state->op);
    return CUDA_SUCCESS;
}

/* The simulator reports no timings. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    (void)start, (void)end;
    *milliseconds = 0;
    return CUDA_ERROR_NOT_SUPPORTED;
}
