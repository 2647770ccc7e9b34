/* Streams, the default ones included, and host functions. */
#include "driver/driver.h"

#include <stdlib.h>

struct host_function {
    struct sim_work work;
    CUhostFn function;
    void *argument;
};

/* Kept for good: a capture may outlive the thread. */
struct thread_streams {
    struct CUstream_st of_device[SIM_MAX_GPUS];
    struct thread_streams *next;
};

static struct pool streams = {"stream", sizeof(struct CUstream_st), &usage.streams, NULL};
static struct CUstream_st legacy_streams[SIM_MAX_GPUS];
static _Thread_local struct thread_streams *thread_streams;

static void initialise(CUstream stream, bool blocking) {
    static uint64_t last_id;
    stream->context = current_context();
    stream->id = ++last_id;
    stream->blocking = blocking;
}

bool stream_is_legacy(CUstream stream) {
    return stream == &legacy_streams[stream->context->device];
}

static CUstream per_thread_streams(void) {
    static struct thread_streams *volatile all;
    if (!thread_streams) {
        thread_streams = sim_new(sizeof *thread_streams);
        thread_streams->next = all;
        all = thread_streams;
    }
    return thread_streams->of_device;
}

CUresult stream_resolve(CUstream *stream) {
    if ((uintptr_t)*stream > (uintptr_t)CU_STREAM_PER_THREAD) {
        pool_check(&streams, *stream);
        return CUDA_SUCCESS;
    }
    TRY(require_context());
    CUstream defaults = *stream == CU_STREAM_PER_THREAD ? per_thread_streams() : legacy_streams;
    *stream = &defaults[current_context()->device];
    if (!(*stream)->id)
        initialise(*stream, true);
    return CUDA_SUCCESS;
}

void stream_append(CUstream stream, struct op *op) {
    CUcontext context = stream->context;
    struct op *legacy_tail = legacy_streams[context->device].tail;
    op_follow(op, stream->tail);
    if (stream_is_legacy(stream)) {
        for (struct op *other = context->newest_op; other && other != legacy_tail;
             other = other->older)
            if (other->blocking)
                op_follow(op, other);
    } else if (stream->blocking) {
        op_follow(op, legacy_tail);
    }
    op->blocking = stream->blocking;
    op->place = sim_machine()->one_queue ? ++context->queued : 0;
    op_assign(&stream->tail, op);
    op_submit(op);
}

CUresult stream_check_legacy_use(CUstream stream) {
    return stream_is_legacy(stream) ? capture_check_implicit_wait(stream->context, true)
                                    : CUDA_SUCCESS;
}

static CUresult run_or_capture(CUstream stream, struct sim_work *work) {
    TRY(stream_check_legacy_use(stream));
    if (stream->capture)
        return capture_add(stream, work->type, work, NULL);
    stream_append(stream, op_create(stream->context, work));
    return CUDA_SUCCESS;
}

/* A real stream's queue holds about this many launches, and a further one blocks the host. */
static void await_room(CUstream stream) {
    enum { QUEUE_DEPTH = 1024 };
    if (stream->capture)
        return;
    if (++stream->launches_since_idle > QUEUE_DEPTH)
        op_wait(stream->tail);
    if (op_query(stream->tail) == CUDA_SUCCESS)
        stream->launches_since_idle = 0;
}

CUresult stream_launch(CUstream stream, struct sim_work *work) {
    work_keep(work);
    CUresult result = stream_resolve(&stream);
    if (!result)
        await_room(stream);
    result = result ? result : run_or_capture(stream, work);
    work_drop(work);
    return result;
}

CUresult sim_launch(CUstream stream, struct sim_work *work) {
    driver_lock();
    CUresult result = stream_launch(stream, work);
    driver_unlock();
    return result;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER();
    TRY(require_context());
    *stream = pool_take(&streams);
    initialise(*stream, !(flags & CU_STREAM_NON_BLOCKING));
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream stream) {
    ENTER();
    pool_check(&streams, stream);
    if (stream->capture)
        capture_leave(stream);
    op_assign(&stream->tail, NULL);
    pool_return(&streams, stream);
    return CUDA_SUCCESS;
}

static CUresult resolve_uncaptured(CUstream *stream) {
    TRY(stream_resolve(stream));
    struct capture *capture = (*stream)->capture;
    return capture ? capture_fail(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) : CUDA_SUCCESS;
}

/* The manual does not say that a capturing stream may be asked, so here it may not. */
CUresult cuStreamGetId(CUstream stream, unsigned long long *id) {
    ENTER();
    TRY(resolve_uncaptured(&stream));
    *id = stream->id;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    ENTER();
    TRY(stream_resolve(&stream));
    *context = stream->context;
    return CUDA_SUCCESS;
}

static CUresult prepare_host_wait(CUstream *stream) {
    TRY(resolve_uncaptured(stream));
    TRY(stream_check_legacy_use(*stream));
    return capture_check_unsafe_call();
}

CUresult cuStreamQuery(CUstream stream) {
    ENTER();
    TRY(prepare_host_wait(&stream));
    return op_query(stream->tail);
}

CUresult stream_wait(CUstream stream) {
    TRY(prepare_host_wait(&stream));
    if (stream_is_legacy(stream))
        stream_append(stream, op_create(stream->context, NULL));
    op_wait(stream->tail);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER();
    return stream_wait(stream);
}

static enum sim_progress step_host_function(struct sim_work *work, void **run,
                                            enum sim_nudge nudge) {
    (void)nudge;
    const struct host_function *host = (struct host_function *)work;
    if (!*run) {
        *run = sim_new(sizeof(bool));
        run_callback(host->function, host->argument, *run);
    }
    if (!*(bool *)*run)
        return SIM_BLOCKED;
    free(*run);
    return SIM_DONE;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument) {
    ENTER();
    struct host_function *host = sim_new(sizeof *host);
    *host = (struct host_function){
        {.step = step_host_function, .type = CU_GRAPH_NODE_TYPE_HOST}, function, argument};
    return stream_launch(stream, &host->work);
}
