#include "entry/group.h"

#include "comm/announced.h"
#include "comm/batches.h"
#include "comm/forward.h"
#include "entry/hooks.h"

struct group {
    int depth;
    ncclResult_t error; /* Of a call in the group, which discards it. */
    struct lampo_batches batches;
    struct lampo_deferred *deferred;
};

static _Thread_local struct group groups[LAMPO_NCCL_COPIES];

static ncclResult_t end_batches(struct group *group, ncclResult_t nccl_result) {
    group->error = ncclSuccess;
    return lampo_batches_end(&group->batches, nccl_result);
}

/* The link that points, or would point, to the communicator's batch. */
static struct lampo_comm **link_to(struct group *group, ncclComm_t handle) {
    struct lampo_comm **link = &group->batches.first;
    while (*link && (*link)->handle != handle)
        link = &(*link)->batch.next_in_group;
    return link;
}

static ncclResult_t pass_on(const struct lampo_nccl *nccl, struct lampo_comm *comm,
                            ncclComm_t handle, const struct lampo_call *call) {
    if (comm) {
        lampo_comm_count(comm, call,
                         (struct lampo_route){.path = lampoPathNccl, .reason = "communicator"});
        lampo_comm_release(comm);
    }
    return lampo_forward(nccl, handle, call);
}

static ncclResult_t add(const struct lampo_nccl *nccl, struct group *group, ncclComm_t handle,
                        const struct lampo_call *call) {
    struct lampo_comm **link = link_to(group, handle);
    if (!*link) {
        struct lampo_comm *comm = lampo_comm_acquire(nccl, handle);
        if (!lampo_comm_serves(comm)) {
            group->batches.nccl_has_calls = true;
            return pass_on(nccl, comm, handle, call);
        }
        ncclResult_t error = lampo_worse(lampo_batch_await(comm), lampo_comm_error(comm));
        if (error != ncclSuccess) {
            lampo_comm_release(comm);
            return error;
        }
        comm->batch.follows_nccl = group->batches.nccl_has_calls;
        comm->batch.next_in_group = NULL;
        *link = comm;
    }
    return lampo_batch_add(*link, call, group->depth > 0);
}

static ncclResult_t remember_failure(struct group *group, ncclResult_t result) {
    if (lampo_nccl_failed(result))
        group->error = lampo_worse(group->error, result);
    return result;
}

ncclResult_t lampo_group_issue(const struct lampo_nccl *nccl, ncclComm_t handle,
                               const struct lampo_call *call) {
    struct group *group = &groups[nccl->index];
    ncclResult_t result = add(nccl, group, handle, call);
    if (group->depth > 0)
        return remember_failure(group, result);
    if (group->batches.first && result == ncclSuccess)
        result = lampo_batches_launch(nccl, &group->batches, false);
    return end_batches(group, result);
}

ncclResult_t lampo_group_note_passed(const struct lampo_nccl *nccl, ncclResult_t result) {
    struct group *group = &groups[nccl->index];
    if (group->depth == 0)
        return result;
    group->batches.nccl_has_calls = true;
    return remember_failure(group, result);
}

bool lampo_group_is_open(const struct lampo_nccl *nccl) {
    return groups[nccl->index].depth > 0;
}

void lampo_group_defer(const struct lampo_nccl *nccl, struct lampo_deferred *work) {
    struct lampo_deferred **link = &groups[nccl->index].deferred;
    while (*link && *link != work)
        link = &(*link)->next;
    if (*link) {
        lampo_comm_release(work->comm);
        return;
    }
    work->next = NULL;
    *link = work;
}

ncclResult_t lampo_group_run_deferred(const struct lampo_nccl *nccl, ncclResult_t result) {
    struct group *group = &groups[nccl->index];
    struct lampo_deferred *work = group->deferred;
    if (group->depth > 0)
        return result;
    group->deferred = NULL;
    for (struct lampo_deferred *each = work; each; each = each->next)
        if (each->start)
            each->start(each->comm, result);
    while (work) {
        struct lampo_deferred done = *work;
        if (done.finish)
            done.finish(done.comm);
        lampo_comm_release(done.comm);
        work = done.next;
    }
    return result;
}

ncclResult_t lampo_hook_GroupStart(const struct lampo_nccl *nccl) {
    ncclResult_t result = LAMPO_NCCL(nccl, GroupStart, );
    groups[nccl->index].depth += result == ncclSuccess;
    return result;
}

/* False too for a group that was opened before the hooks were in place. */
static bool leaves_outermost(struct group *group) {
    return group->depth > 0 && --group->depth == 0;
}

ncclResult_t lampo_hook_GroupEnd(const struct lampo_nccl *nccl) {
    struct group *group = &groups[nccl->index];
    if (!leaves_outermost(group))
        return LAMPO_NCCL(nccl, GroupEnd, );
    ncclResult_t result = group->error == ncclSuccess
                              ? lampo_batches_launch(nccl, &group->batches, true)
                              : lampo_worse(LAMPO_NCCL(nccl, GroupEnd, ), group->error);
    return lampo_group_run_deferred(nccl, end_batches(group, result));
}

ncclResult_t lampo_hook_GroupSimulateEnd(const struct lampo_nccl *nccl, ncclSimInfo_t *info) {
    struct group *group = &groups[nccl->index];
    if (!leaves_outermost(group))
        return LAMPO_NCCL(nccl, GroupSimulateEnd, info);
    lampo_batches_hand_over(&group->batches, true);
    ncclResult_t result = LAMPO_NCCL(nccl, GroupSimulateEnd, info);
    return lampo_group_run_deferred(nccl, end_batches(group, result));
}
