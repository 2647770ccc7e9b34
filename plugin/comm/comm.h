/* Lampo's side of one rank of one communicator. NCCL's own handle stays the program's. */
#ifndef LAMPO_COMM_COMM_H
#define LAMPO_COMM_COMM_H

#include "comm/batch.h"
#include "comm/lineage.h"
#include "comm/order.h"
#include "comm/setup.h"
#include "platform/nccl_table.h"
#include "platform/stats.h"

#include <pthread.h>

struct lampo_comm;

/* Work that waits for the outermost group end. All `start`s run before any `finish`. */
struct lampo_deferred {
    struct lampo_deferred *next;
    struct lampo_comm *comm;
    void (*start)(struct lampo_comm *comm, ncclResult_t group_result);
    void (*finish)(struct lampo_comm *comm);
};

/* What Lampo respects of a communicator's ncclConfig_t. */
struct lampo_config {
    int max_ctas;
    bool no_graph_mixing;
    bool split_shares;
    bool shrink_shares;
};

enum lampo_stage {
    LAMPO_CREATING, /* The program has yet to end the call or group that creates it. */
    LAMPO_STARTED,  /* NCCL may still be at work, on a thread of its own. */
    LAMPO_SETTLED,  /* NCCL has finished, or failed. */
};

struct lampo_creation {
    _Atomic enum lampo_stage stage;
    ncclComm_t child;        /* Where NCCL puts a split's handle, possibly from its own thread. */
    ncclComm_t *child_place; /* Where the program wants it. */
    bool is_child;
    int parent_device;
    const void *_Atomic inside; /* For an announced creation, a pointer into NCCL's communicator. */
    struct lampo_rendezvous *rendezvous;
    struct lampo_settings settings[LAMPO_MAX_RANKS + 1]; /* By rank count, which may come late. */
    pthread_mutex_t join_lock;
    pthread_t thread;
    _Atomic bool has_thread;
};

struct lampo_comm {
    const struct lampo_nccl *nccl;
    ncclComm_t _Atomic handle; /* NULL until it is known. */
    int rank;
    int ranks;
    int device;
    struct lampo_config config;
    uint64_t family; /* See comm/family.h. */
    struct lampo_lineage lineage;
    struct lampo_creation creation;

    /* Set-up's results: read these only after lampo_comm_await_setup. */
    struct lampo_resources *resources; /* NULL if the communicator stays NCCL's. */
    struct lampo_policy policy;
    char reason[LAMPO_REASON_BYTES];

    /* Held while Lampo asks NCCL for the communicator's state, which two threads must not do at
     * once, and acts on the answer. */
    pthread_mutex_t state_lock;
    _Atomic bool interrupted; /* Waiting kernels are to give up, even those of a late set-up. */
    bool ended;               /* NCCL's handle is no longer to be used. */
    _Atomic bool timeout_logged;
    _Atomic bool closed; /* Finalized, revoked or ended: NCCL answers every call. */
    struct lampo_batch batch;
    struct lampo_order order;
    struct lampo_stats stats;

    struct lampo_deferred on_create, on_finalize, on_end;
    _Atomic int references;
    struct lampo_comm *next;
};

/* `comm` may be NULL. */
static inline bool lampo_comm_serves(const struct lampo_comm *comm) {
    return comm && comm->resources && !comm->closed;
}

static inline bool lampo_is_servable_size(int ranks) {
    return ranks >= 2 && ranks <= LAMPO_MAX_RANKS;
}

/* With one reference, or NULL. */
struct lampo_comm *lampo_comm_new(const struct lampo_nccl *nccl);

/* The last release waits for the communicator's own kernels, and frees it once no graph can launch
 * more. */
void lampo_comm_release(struct lampo_comm *comm);

void lampo_comm_await_setup(struct lampo_comm *comm);

/* Waits for the calls issued so far. */
void lampo_comm_drain(struct lampo_comm *comm);

/* Whether any of them has yet to end. */
bool lampo_comm_is_busy(const struct lampo_comm *comm);

/* Makes waiting kernels give up, or lets later ones wait again. Never blocks on the GPU. */
void lampo_comm_interrupt(struct lampo_comm *comm, bool interrupted);

/* What ncclCommGetAsyncError reports. Ends the latest batch if NCCL has now launched it. */
ncclResult_t lampo_comm_state(struct lampo_comm *comm);

/* The error that a kernel's giving up has left, or ncclSuccess. */
ncclResult_t lampo_comm_error(struct lampo_comm *comm);

void lampo_comm_count(struct lampo_comm *comm, const struct lampo_call *call,
                      struct lampo_route route);

/* Prints the statistics, if the settings ask for them. */
void lampo_comm_report(const struct lampo_comm *comm);

/* The settings for this communicator's rank count. */
const struct lampo_settings *lampo_comm_settings(const struct lampo_comm *comm);

/* Logs a failed driver call, and gives the result that NCCL would. */
ncclResult_t lampo_cuda_result(CUresult result, int device);

#endif
