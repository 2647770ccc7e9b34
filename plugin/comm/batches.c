#include "comm/batches.h"

#include "comm/forward.h"
#include "platform/context.h"

#define EACH_BATCH(comm, group) \
    for (struct lampo_comm * (comm) = (group)->first; (comm); (comm) = (comm)->batch.next_in_group)

/* What NCCL has to do for a group. */
struct plan {
    bool legal;
    bool forwards;
    bool connects;
    bool captured;
};

static struct plan make_plan(const struct lampo_batches *batches) {
    struct plan plan = {.legal = true};
    EACH_BATCH (comm, batches) {
        plan.legal &= lampo_batch_is_legal(comm);
        plan.forwards |= comm->batch.has_forwarded;
        plan.connects |= lampo_batch_connects(comm);
        plan.captured |= comm->batch.streams.place.graph != NULL;
    }
    return plan;
}

ncclResult_t lampo_batches_hand_over(const struct lampo_batches *batches, bool all) {
    ncclResult_t result = ncclSuccess;
    EACH_BATCH (comm, batches)
        result = lampo_worse(result, lampo_batch_hand_over(comm, all));
    return result;
}

static ncclResult_t await_nccl(const struct lampo_batches *batches) {
    ncclResult_t result = ncclSuccess;
    EACH_BATCH (comm, batches) {
        ncclResult_t state = ncclSuccess;
        while ((state = lampo_comm_state(comm)) == ncclInProgress)
            lampo_pause();
        result = lampo_worse(result, state);
    }
    return result;
}

/* Ends NCCL's open group. The empty messages run at once, even during a capture, and so need a
 * group apart from captured calls. */
static ncclResult_t connect_and_hand_over(const struct lampo_nccl *nccl,
                                          const struct lampo_batches *batches, struct plan plan) {
    ncclResult_t result = ncclSuccess;
    CUstreamCaptureMode mode = lampo_capture_relax();
    EACH_BATCH (comm, batches)
        result = lampo_worse(result, lampo_batch_connect(comm));
    if (plan.captured && plan.forwards) {
        result = lampo_worse(result, LAMPO_NCCL(nccl, GroupEnd, ));
        if (result == ncclInProgress)
            result = await_nccl(batches);
        LAMPO_NCCL(nccl, GroupStart, );
    }
    result = lampo_worse(result, lampo_batches_hand_over(batches, false));
    result = lampo_worse(result, LAMPO_NCCL(nccl, GroupEnd, ));
    lampo_capture_restore(mode);
    return result;
}

/* Whether a batch on the same GPU, ahead of this one in the group, passes the test. */
static bool follows(const struct lampo_batches *batches, const struct lampo_comm *one,
                    bool (*test)(const struct lampo_batch *)) {
    for (const struct lampo_comm *comm = batches->first; comm != one;
         comm = comm->batch.next_in_group)
        if (comm->device == one->device && test(&comm->batch))
            return true;
    return false;
}

static bool shares_its_gpu(const struct lampo_batches *batches, const struct lampo_comm *one) {
    EACH_BATCH (comm, batches)
        if (comm != one && comm->device == one->device)
            return true;
    return false;
}

static bool runs_with_nccl_or_after(const struct lampo_batch *batch) {
    return batch->has_forwarded || batch->timing == LAMPO_AFTER_NCCL;
}

static bool is_unfinished(const struct lampo_batch *batch) {
    return !batch->turn.finished;
}

/* From 2.26 NCCL picks its own order among a group's communicators, so ranks may name them in any,
 * and Lampo's kernels must wait for none. Before, it kept the program's, and one's output could be
 * the next one's input. */
static enum lampo_timing timing_of(const struct lampo_batches *batches,
                                   const struct lampo_comm *comm, struct plan plan) {
    if (comm->batch.has_forwarded)
        return LAMPO_BESIDE;
    if (comm->nccl->version >= NCCL_VERSION(2, 26, 0))
        return plan.forwards || batches->nccl_has_calls || shares_its_gpu(batches, comm)
                   ? LAMPO_BESIDE
                   : LAMPO_BEFORE_NCCL;
    return comm->batch.follows_nccl || follows(batches, comm, runs_with_nccl_or_after)
               ? LAMPO_AFTER_NCCL
               : LAMPO_BEFORE_NCCL;
}

/* Batches take turns. One that went ahead alone could fill its stream's queue, and so block this
 * thread, while its first kernel waits for a rank that this thread has yet to launch. */
static ncclResult_t launch_served(const struct lampo_batches *batches, bool after_nccl) {
    ncclResult_t result = ncclSuccess;
    EACH_BATCH (comm, batches)
        comm->batch.turn =
            (struct lampo_turn){.finished = (comm->batch.timing == LAMPO_AFTER_NCCL) != after_nccl};
    for (bool finished = false; !finished;) {
        finished = true;
        EACH_BATCH (comm, batches) {
            bool waits = comm->nccl->version < NCCL_VERSION(2, 26, 0) &&
                         follows(batches, comm, is_unfinished);
            if (is_unfinished(&comm->batch) && !waits)
                result = lampo_worse(result, lampo_batch_take_turn(comm));
            finished &= comm->batch.turn.finished;
        }
    }
    return result;
}

static ncclResult_t launch_forwarded(const struct lampo_nccl *nccl,
                                     const struct lampo_batches *batches, struct plan plan,
                                     bool grouped) {
    if (plan.legal && plan.connects) {
        if (!grouped)
            LAMPO_NCCL(nccl, GroupStart, );
        return connect_and_hand_over(nccl, batches, plan);
    }
    ncclResult_t result = lampo_batches_hand_over(batches, !plan.legal);
    if (!grouped)
        return result;
    /* Inside a group, a call's being in progress says nothing of the launch. */
    return lampo_worse(lampo_nccl_failed(result) ? result : ncclSuccess,
                       LAMPO_NCCL(nccl, GroupEnd, ));
}

static ncclResult_t launch_after_nccl(const struct lampo_batches *batches,
                                      ncclResult_t nccl_result) {
    ncclResult_t result = nccl_result;
    EACH_BATCH (comm, batches)
        if (comm->batch.timing != LAMPO_AFTER_NCCL)
            result = lampo_worse(result, lampo_batch_end(comm, nccl_result));
    return lampo_worse(result, launch_served(batches, true));
}

/* Lampo launches first, and joins last: where all streams share one hardware queue, anything that
 * waits for one half would hold back the other. */
ncclResult_t lampo_batches_launch(const struct lampo_nccl *nccl,
                                  const struct lampo_batches *batches, bool grouped) {
    struct plan plan = make_plan(batches);
    if (!plan.legal)
        return launch_forwarded(nccl, batches, plan, grouped);
    bool any_after_nccl = false;
    EACH_BATCH (comm, batches) {
        comm->batch.timing = timing_of(batches, comm, plan);
        any_after_nccl |= comm->batch.timing == LAMPO_AFTER_NCCL;
    }
    ncclResult_t result = launch_served(batches, false);
    result = lampo_worse(result, launch_forwarded(nccl, batches, plan, grouped));
    return any_after_nccl && !lampo_nccl_failed(result) ? launch_after_nccl(batches, result)
                                                        : result;
}

ncclResult_t lampo_batches_end(struct lampo_batches *batches, ncclResult_t nccl_result) {
    ncclResult_t result = nccl_result;
    while (batches->first) {
        struct lampo_comm *comm = batches->first;
        batches->first = comm->batch.next_in_group;
        lampo_batch_clear(&comm->batch);
        result = lampo_worse(result, lampo_batch_end(comm, nccl_result));
        lampo_comm_release(comm);
    }
    batches->nccl_has_calls = false;
    return result;
}
