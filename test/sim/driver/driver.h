/* What the parts of the stand-in driver share. One lock guards all of its state. */
#ifndef LAMPO_SIM_DRIVER_H
#define LAMPO_SIM_DRIVER_H

#include "internal.h"
#include "sim.h"

#include <pthread.h>

/* Calls */

void driver_lock(void);
void driver_unlock(void);
void driver_wait(pthread_cond_t *condition);
/* Gives up the lock for a while. */
void driver_nap(long microseconds);
bool driver_is_wanted(void);
void driver_leave(const CUresult *entered);
CUresult driver_enter(struct sim_counter *call, const void *caller, bool needs_init);
void driver_set_initialised(void);
void forbid_calls_on_this_thread(void);
void arm_fault_from_text(const char *text);

#define TRY(call)                 \
    do {                          \
        CUresult tried_ = (call); \
        if (tried_)               \
            return tried_;        \
    } while (0)

/* Opens every exported function: counts it, fails it on request, and locks until it returns. */
#define ENTER_IF(needs_init)                                           \
    static struct sim_counter call_ = {.name = __func__};              \
    __attribute__((cleanup(driver_leave))) const CUresult entered_ =   \
        driver_enter(&call_, __builtin_return_address(0), needs_init); \
    TRY(entered_)
#define ENTER() ENTER_IF(true)

/* Handles. The last one destroyed is the next one created, and a stale one is caught until then. */

struct object {
    struct pool *live_in;
    struct object *next_free;
};

struct pool {
    const char *kind;
    size_t bytes; /* Of a struct that starts with a struct object. */
    int64_t *live;
    struct object *first_free;
};

extern struct sim_usage usage;

void *pool_take(struct pool *pool);
void pool_return(struct pool *pool, void *handle);
void *pool_check(const struct pool *pool, void *handle);

/* Contexts */

struct CUctx_st {
    int device;
    int gpu;
    int retains;
    uint64_t id;
    int resident_threads;
    struct op *oldest_op; /* The unfinished ones form a list. */
    struct op *newest_op;
    uint64_t queued;   /* With one hardware queue: the places given out, */
    uint64_t dequeued; /* and the place that may start next. */
};

CUcontext current_context(void);
CUresult require_context(void);
CUresult check_device(CUdevice device);
int sm_count(int gpu);

/* The engine: one thread runs the operations of all contexts, each once those before it end. */

struct op {
    struct sim_work *work; /* NULL for a mere marker. */
    void *run;
    CUcontext context;
    int references;
    int awaited_ops;
    bool blocking;   /* The legacy stream waits for it. */
    bool host_waits; /* Someone is in op_wait. */
    bool started;
    bool held;
    bool done;
    uint64_t serial;
    uint64_t place; /* In the hardware queue, from 1; or 0. */
    struct op **followers;
    size_t follower_count;
    struct op *older;
    struct op *newer;
    struct op *next_ready;
};

void engine_start(void);
void engine_hurry(void);
uint64_t random_below(uint64_t limit);
uint64_t monotonic_ns(void);

struct sim_work *work_keep(struct sim_work *work);
void work_drop(struct sim_work *work);

/* Create, add what it follows, then submit, which takes the creator's reference. */
struct op *op_create(CUcontext context, struct sim_work *work);
void op_follow(struct op *op, struct op *earlier);
void op_submit(struct op *op);
/* Makes `*slot` refer to `op`. Here and below, NULL counts as a finished operation. */
void op_assign(struct op **slot, struct op *op);
void op_wait(struct op *op);
CUresult op_query(const struct op *op);
void context_wait(CUcontext context);

/* Threads */

void start_engine_thread(void (*engine)(void));
/* Runs a callback of the program's on a thread of its own, then sets `*finished`, if given. */
void run_callback(CUhostFn function, void *argument, bool *finished);

/* Bells */

void bell_create(void);
uint32_t bell_rings(void);
/* Sleeps, unless the bell has rung since bell_rings gave `seen`. Below 0 there is no time-out. */
void bell_sleep(uint32_t seen, long microseconds);
/* Memory on `gpu` that the bell's process owns has changed. It hears at bells_flush. */
void bell_note_change(struct sim_bell *bell, int gpu);
void bells_flush(void);
uint32_t bell_changes(int gpu);
bool bells_have_peers(void);

/* Streams, events and graphs */

struct node_set {
    CUgraphNode *nodes;
    size_t count;
};

struct CUstream_st {
    struct object object;
    CUcontext context;
    uint64_t id;
    bool blocking;
    struct op *tail;
    int launches_since_idle;
    struct capture *capture;
    struct node_set frontier; /* What the next captured node follows. */
};

/* Graphs keep this after the handle is destroyed. */
struct event_state {
    int references;
    struct op *op;
};

struct CUevent_st {
    struct object object;
    CUcontext context;
    struct event_state *state;
    uint64_t capture_id; /* Of the capture in which it was last recorded, or 0. */
    struct node_set frontier;
};

struct CUgraphNode_st {
    size_t index;
    CUcontext context; /* NULL unless captured. */
    CUgraphNodeType type;
    struct sim_work *work;
    struct event_state *event;
    struct node_set earlier;
};

struct CUgraph_st {
    struct object object;
    struct node_set all;
    bool allocates;             /* CUDA then refuses to remove an edge. */
    CUuserObject *user_objects; /* Once for each reference. */
    size_t user_object_count;
};

struct capture {
    uint64_t id;
    CUgraph graph;
    CUstreamCaptureMode mode;
    pthread_t thread;
    bool invalid;
    CUstream *streams; /* The first began it. */
    size_t stream_count;
    struct capture *next;
};

/* Turns a default stream's handle into the stream. */
CUresult stream_resolve(CUstream *stream);
/* Puts a new operation at the end of a stream that is not capturing, and submits it. */
void stream_append(CUstream stream, struct op *op);
bool stream_is_legacy(CUstream stream);
CUresult stream_check_legacy_use(CUstream stream);
/* These two take a handle. The first runs or captures `work`, which it takes even on failure. */
CUresult stream_launch(CUstream stream, struct sim_work *work);
CUresult stream_wait(CUstream stream);

CUevent event_check(CUevent event);
void event_state_drop(struct event_state *state);

void set_add(struct node_set *set, const CUgraphNode *nodes, size_t count);
void set_clear(struct node_set *set);

CUgraph graph_create(void);
CUgraph graph_check(CUgraph graph);
void graph_destroy(CUgraph graph);
/* Keeps its own references to `work` and `event`, which may be NULL. */
CUgraphNode graph_add(CUgraph graph, CUgraphNodeType type, struct sim_work *work,
                      struct event_state *event);
void graph_keep_user_object(CUgraph graph, CUuserObject object);

/* Invalidates the capture and returns `error`. */
CUresult capture_fail(struct capture *capture, CUresult error);
struct capture *capture_find(uint64_t id);
CUresult capture_add(CUstream stream, CUgraphNodeType type, struct sim_work *work,
                     struct event_state *event);
void capture_join(struct capture *capture, CUstream stream);
void capture_leave(CUstream stream);
/* For calls that a capture's mode may forbid. */
CUresult capture_check_unsafe_call(void);
/* For implicit waits: on a context's blocking streams, or on all of them. */
CUresult capture_check_implicit_wait(CUcontext context, bool blocking_only);

#endif
