#include "comm/creation.h"

#include "comm/announced.h"
#include "comm/forward.h"
#include "comm/registry.h"
#include "platform/context.h"
#include "platform/log.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* How many communicators are at LAMPO_STARTED. */
static _Atomic int unsettled;

struct lampo_comm *lampo_creation_begin(const struct lampo_nccl *nccl, struct lampo_lineage lineage,
                                        int ranks, struct lampo_config config) {
    struct lampo_comm *comm = lampo_comm_new(nccl);
    if (!comm)
        return NULL;
    comm->lineage = lineage;
    comm->config = config;
    if (lineage.has_key && (ranks == 0 || lampo_is_servable_size(ranks)))
        comm->creation.rendezvous = lampo_rendezvous_open(lineage.key);
    return comm;
}

void lampo_creation_read_settings(struct lampo_comm *comm) {
    for (int ranks = 0; ranks <= LAMPO_MAX_RANKS; ranks++)
        lampo_settings_read(&comm->creation.settings[ranks], ranks);
}

void lampo_creation_set_handle(struct lampo_comm *comm, ncclComm_t handle) {
    struct lampo_comm *stale = lampo_registry_find(handle);
    if (stale) {
        lampo_creation_end(stale, true);
        lampo_comm_release(stale);
    }
    comm->handle = handle;
}

bool lampo_creation_query(const struct lampo_nccl *nccl, ncclComm_t handle, int *rank, int *ranks,
                          int *device) {
    return LAMPO_NCCL(nccl, CommCount, handle, ranks) == ncclSuccess &&
           LAMPO_NCCL(nccl, CommUserRank, handle, rank) == ncclSuccess &&
           LAMPO_NCCL(nccl, CommCuDevice, handle, device) == ncclSuccess;
}

/* The program gets a child's handle only through Lampo: had NCCL stored it there directly, the
 * program could reuse that memory before Lampo had looked. */
static void deliver_child(struct lampo_comm *comm) {
    struct lampo_creation *creation = &comm->creation;
    ncclComm_t child = __atomic_load_n(&creation->child, __ATOMIC_ACQUIRE);
    if (!creation->child_place || !child)
        return;
    lampo_creation_set_handle(comm, child);
    __atomic_store_n(creation->child_place, child, __ATOMIC_RELEASE);
    creation->child_place = NULL;
}

/* True once NCCL has finished or failed. A failure leaves `ranks` at 0. */
static bool ask_nccl(struct lampo_comm *comm) {
    if (comm->ended)
        return true;
    deliver_child(comm);
    if (!comm->handle)
        return false;
    ncclResult_t state = ncclInternalError;
    LAMPO_NCCL(comm->nccl, CommGetAsyncError, comm->handle, &state);
    if (state == ncclSuccess &&
        !lampo_creation_query(comm->nccl, comm->handle, &comm->rank, &comm->ranks, &comm->device))
        comm->ranks = 0;
    return state != ncclInProgress;
}

static bool settle(struct lampo_comm *comm) {
    pthread_mutex_lock(&comm->state_lock);
    if (comm->creation.stage == LAMPO_STARTED && ask_nccl(comm)) {
        comm->creation.stage = LAMPO_SETTLED;
        unsettled--;
    }
    pthread_mutex_unlock(&comm->state_lock);
    return comm->creation.stage == LAMPO_SETTLED;
}

static bool is_unsettled(const struct lampo_comm *comm, const void *unused) {
    (void)unused;
    return comm->creation.stage == LAMPO_STARTED;
}

static void try_to_settle(struct lampo_comm *comm) {
    settle(comm);
}

void lampo_creation_poll_all(void) {
    if (unsettled > 0)
        lampo_registry_each(is_unsettled, NULL, try_to_settle);
}

static void with_rendezvous(struct lampo_comm *comm, void (*action)(struct lampo_rendezvous *)) {
    pthread_mutex_lock(&comm->state_lock);
    if (comm->creation.rendezvous)
        action(comm->creation.rendezvous);
    pthread_mutex_unlock(&comm->state_lock);
}

static void replace_rendezvous(struct lampo_comm *comm, struct lampo_rendezvous *rendezvous) {
    pthread_mutex_lock(&comm->state_lock);
    lampo_rendezvous_close(comm->creation.rendezvous);
    comm->creation.rendezvous = rendezvous;
    pthread_mutex_unlock(&comm->state_lock);
}

void lampo_creation_reopen(struct lampo_comm *comm, uint64_t key) {
    replace_rendezvous(comm, lampo_rendezvous_open(key));
}

void lampo_creation_close_rendezvous(struct lampo_comm *comm) {
    replace_rendezvous(comm, NULL);
}

void lampo_creation_all_entered(struct lampo_comm *comm) {
    with_rendezvous(comm, lampo_rendezvous_all_entered);
}

static const char *reason_for_no_setup(const struct lampo_comm *comm) {
    const struct lampo_settings *settings = lampo_comm_settings(comm);
    if (settings->disable)
        return "LAMPO_DISABLE is set";
    if (comm->ranks < 1)
        return "NCCL did not finish creating it";
    if (!lampo_is_servable_size(comm->ranks))
        return comm->ranks == 1 ? "it has one rank" : "it has more than 8 ranks";
    if (comm->policy.own_calls_only)
        return NULL;
    if (settings->fixed_comm_id)
        return "under NCCL_COMM_ID its ranks share no key";
    return comm->lineage.has_key ? NULL : "its parent was grown, or created out of Lampo's sight";
}

static void stand_aside(struct lampo_comm *comm, const char *reason) {
    struct lampo_setup_request request = {comm->rank, comm->ranks, comm->device,
                                          lampo_comm_settings(comm)};
    snprintf(comm->reason, sizeof comm->reason, "%s", reason);
    lampo_setup_log_unserved(&request, false, reason);
}

static void begin_serving(struct lampo_comm *comm, struct lampo_resources *resources) {
    const struct lampo_settings *settings = lampo_comm_settings(comm);
    comm->policy.settings = settings->route;
    comm->policy.ranks = comm->ranks;
    comm->policy.fp8_copies = comm->nccl->version >= NCCL_VERSION(2, 24, 0);
    comm->policy.fp8_reductions = comm->policy.fp8_copies && resources->gpu->dependent_launch;
    comm->order.event = resources->order_event;
    comm->order.graph_mixing = lampo_chosen(settings->graph_mixing, !comm->config.no_graph_mixing);
    if (settings->route.deterministic && settings->route.algo == LAMPO_ALGO_NCCL)
        lampo_log(LAMPO_LOG_WARN, comm->device,
                  "LAMPO_DETERMINISTIC has no effect under LAMPO_ALGO=nccl");
    /* A graph's first launch waits for the event, which must therefore have been recorded. */
    bool pushed = lampo_context_enter(resources->gpu->context);
    lampo_cuda_result(lampo_cu.EventRecord(resources->order_event, resources->side_stream),
                      comm->device);
    lampo_context_leave(pushed);
    pthread_mutex_lock(&comm->state_lock);
    comm->resources = resources;
    resources->status->abort = comm->interrupted;
    pthread_mutex_unlock(&comm->state_lock);
}

void lampo_creation_set_up(struct lampo_comm *comm) {
    const char *reason = reason_for_no_setup(comm);
    struct lampo_resources *resources = NULL;
    if (reason) {
        stand_aside(comm, reason);
    } else {
        struct lampo_settings settings = *lampo_comm_settings(comm);
        settings.max_ctas = MIN(settings.max_ctas, comm->config.max_ctas);
        struct lampo_setup_request request = {comm->rank, comm->ranks, comm->device, &settings};
        resources = lampo_setup_run(comm->creation.rendezvous, &request, comm->reason);
    }
    lampo_creation_close_rendezvous(comm);
    if (resources)
        begin_serving(comm, resources);
}

/* Ranks on which this was the first communicator know it only by NCCL's announcement, so the
 * announcement's set-up is the one that all ranks have in common. */
static void take_over(struct lampo_comm *comm, struct lampo_comm *announced) {
    lampo_creation_close_rendezvous(comm);
    lampo_creation_all_entered(announced);
    lampo_comm_await_setup(announced);
    comm->lineage = announced->lineage;
    comm->creation.inside = announced->creation.inside;
    memcpy(comm->reason, announced->reason, sizeof comm->reason);
    if (announced->resources)
        begin_serving(comm, announced->resources);
    announced->resources = NULL;
    lampo_comm_release(announced);
}

static void *run(void *argument) {
    struct lampo_comm *comm = argument;
    while (!settle(comm))
        lampo_pause();
    if (!comm->creation.inside) {
        struct lampo_comm *announced = comm->creation.is_child ? NULL : lampo_announced_claim(comm);
        if (announced) {
            take_over(comm, announced);
            return NULL;
        }
        lampo_creation_all_entered(comm);
    }
    lampo_creation_set_up(comm);
    return NULL;
}

/* Set-up has a thread of its own, since one thread may be creating all the ranks. */
static bool start_thread(struct lampo_comm *comm) {
    struct lampo_creation *creation = &comm->creation;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_mutex_lock(&creation->join_lock);
    creation->has_thread = true;
    bool started = pthread_create(&creation->thread, NULL, run, comm) == 0;
    creation->has_thread = started;
    pthread_mutex_unlock(&creation->join_lock);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

void lampo_creation_start(struct lampo_comm *comm, ncclResult_t result) {
    if (lampo_nccl_failed(result)) {
        deliver_child(comm);
        lampo_creation_end(comm, true);
        lampo_creation_close_rendezvous(comm);
        return;
    }
    if (comm->creation.stage == LAMPO_CREATING) {
        unsettled++;
        comm->creation.stage = LAMPO_STARTED;
    }
    if (!start_thread(comm)) {
        lampo_creation_close_rendezvous(comm);
        stand_aside(comm, "no thread could be started for its set-up");
    }
}

void lampo_creation_finish(struct lampo_comm *comm) {
    if (settle(comm))
        lampo_comm_await_setup(comm);
}

void lampo_creation_end(struct lampo_comm *comm, bool abort) {
    pthread_mutex_lock(&comm->state_lock);
    comm->closed = comm->ended = true;
    pthread_mutex_unlock(&comm->state_lock);
    if (abort)
        lampo_comm_interrupt(comm, true);
    with_rendezvous(comm, abort ? lampo_rendezvous_cancel : lampo_rendezvous_all_entered);
    if (!lampo_registry_remove(comm))
        return;
    lampo_comm_report(comm);
    lampo_comm_release(comm);
}
