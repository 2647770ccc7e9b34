/* Stream capture and what it forbids. */
#include "driver/driver.h"

#include <stdlib.h>

static struct capture *captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUresult capture_fail(struct capture *capture, CUresult error) {
    capture->invalid = true;
    return error;
}

struct capture *capture_find(uint64_t id) {
    struct capture *capture = captures;
    while (capture && capture->id != id)
        capture = capture->next;
    return capture;
}

CUresult capture_add(CUstream stream, CUgraphNodeType type, struct sim_work *work,
                     struct event_state *event) {
    if (stream->capture->invalid)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    CUgraphNode node = graph_add(stream->capture->graph, type, work, event);
    node->context = stream->context;
    node->earlier = stream->frontier;
    stream->frontier = (struct node_set){0};
    set_add(&stream->frontier, &node, 1);
    return CUDA_SUCCESS;
}

void capture_join(struct capture *capture, CUstream stream) {
    SIM_APPEND(capture->streams, capture->stream_count, stream);
    stream->capture = capture;
}

void capture_leave(CUstream stream) {
    struct capture *capture = stream->capture;
    SIM_REQUIRE(capture->streams[0] != stream, "a stream is destroyed before its capture ends");
    for (size_t i = 1; i < capture->stream_count; i++)
        if (capture->streams[i] == stream)
            capture->streams[i] = capture->streams[--capture->stream_count];
    set_clear(&stream->frontier);
}

static bool forbids_unsafe_calls(const struct capture *capture) {
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (pthread_equal(capture->thread, pthread_self()))
        return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult capture_check_unsafe_call(void) {
    CUresult result = CUDA_SUCCESS;
    for (struct capture *capture = captures; capture; capture = capture->next)
        if (forbids_unsafe_calls(capture))
            result = capture_fail(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

static struct capture *capture_in(CUcontext context, bool blocking_only) {
    for (struct capture *capture = captures; capture; capture = capture->next)
        for (size_t i = 0; i < capture->stream_count; i++) {
            CUstream stream = capture->streams[i];
            if (stream->context == context && (stream->blocking || !blocking_only))
                return capture;
        }
    return NULL;
}

CUresult capture_check_implicit_wait(CUcontext context, bool blocking_only) {
    struct capture *capture = capture_in(context, blocking_only);
    if (!capture)
        return CUDA_SUCCESS;
    return capture_fail(capture, blocking_only ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
                                               : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    ENTER();
    const CUstreamCaptureMode before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
    static uint64_t last_id;
    ENTER();
    TRY(stream_resolve(&stream));
    if (stream_is_legacy(stream))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    struct capture *capture = sim_new(sizeof *capture);
    *capture = (struct capture){.id = ++last_id,
                                .graph = graph_create(),
                                .mode = mode,
                                .thread = pthread_self(),
                                .next = captures};
    captures = capture;
    capture_join(capture, stream);
    return CUDA_SUCCESS;
}

/* Whether the first stream has come to follow all that the others have captured. */
static bool is_joined(const struct capture *capture) {
    const struct node_set *ends = &capture->streams[0]->frontier;
    bool *reached = sim_new(capture->graph->all.count);
    struct node_set found = {0};
    set_add(&found, ends->nodes, ends->count);
    for (size_t i = 0; i < found.count; i++) {
        CUgraphNode node = found.nodes[i];
        if (reached[node->index])
            continue;
        reached[node->index] = true;
        for (size_t k = 0; k < node->earlier.count; k++)
            SIM_APPEND(found.nodes, found.count, node->earlier.nodes[k]);
    }
    bool joined = true;
    for (size_t i = 1; i < capture->stream_count; i++)
        for (size_t k = 0; k < capture->streams[i]->frontier.count; k++)
            joined &= reached[capture->streams[i]->frontier.nodes[k]->index];
    set_clear(&found);
    free(reached);
    return joined;
}

static void end(struct capture *capture) {
    for (size_t i = 0; i < capture->stream_count; i++) {
        capture->streams[i]->capture = NULL;
        set_clear(&capture->streams[i]->frontier);
    }
    struct capture **link = &captures;
    while (*link != capture)
        link = &(*link)->next;
    *link = capture->next;
    free(capture->streams);
    free(capture);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    ENTER();
    TRY(stream_resolve(&stream));
    struct capture *capture = stream->capture;
    if (!capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (capture->streams[0] != stream)
        return capture_fail(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(capture->thread, pthread_self()))
        return capture_fail(capture, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    CUresult result = is_joined(capture) ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    if (capture->invalid)
        result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    *graph = result ? NULL : capture->graph;
    if (result)
        graph_destroy(capture->graph);
    end(capture);
    return result;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **nodes, size_t *count) {
    ENTER();
    TRY(stream_resolve(&stream));
    if (stream_is_legacy(stream) && capture_in(stream->context, true))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    const struct capture *capture = stream->capture;
    if (!capture || capture->invalid) {
        *status = capture ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_NONE;
        return CUDA_SUCCESS;
    }
    *status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (id)
        *id = capture->id;
    if (graph)
        *graph = capture->graph;
    if (nodes)
        *nodes = stream->frontier.nodes;
    if (count)
        *count = stream->frontier.count;
    return CUDA_SUCCESS;
}
