/* The calls that one group, or one lone call, makes on one served communicator. Both Lampo's and
 * NCCL's wait here for the outermost group end. */
#ifndef LAMPO_COMM_BATCH_H
#define LAMPO_COMM_BATCH_H

#include "comm/launch.h"
#include "comm/streams.h"
#include "route/route.h"

struct lampo_comm;

struct lampo_routed_call {
    struct lampo_call call;
    struct lampo_route route;
    bool handed_over; /* NCCL has it already. */
};

/* How far the launches have come. Collectives go first, as in NCCL, then all messages together. */
struct lampo_turn {
    size_t call;
    uint64_t progress;
    bool begun;
    bool finished;
};

/* When Lampo's kernels run, where a group holds other work for the same GPU. */
enum lampo_timing {
    LAMPO_BEFORE_NCCL,
    LAMPO_BESIDE, /* On a side stream, so that any part may wait for any other. */
    LAMPO_AFTER_NCCL
};

struct lampo_batch {
    LAMPO_LIST(struct lampo_routed_call) calls;
    struct lampo_queues queues;
    struct lampo_streams streams;
    bool follows_nccl; /* NCCL had calls of the group before the batch's first. */
    enum lampo_timing timing;
    struct lampo_turn turn;
    bool has_served_messages;
    lampoOp_t message_op; /* Their launches count towards the first one's operation. */
    bool has_served_collectives;
    bool has_forwarded;
    bool has_handed_over;
    size_t with_self[2]; /* By direction, messages to or from this rank itself, empty ones too. */

    struct lampo_partners used;      /* By this batch. */
    struct lampo_partners connected; /* Those that NCCL has ever been given a message for. */

    /* NCCL launches a non-blocking communicator's calls late, and only then does the batch end. */
    _Atomic bool awaits_nccl;
    struct lampo_comm *next_in_group;
};

/* A doubtful call goes to NCCL at once, and its result is NCCL's. `grouped` says that NCCL has a
 * group open, and so will not launch it yet. */
ncclResult_t lampo_batch_add(struct lampo_comm *comm, const struct lampo_call *call, bool grouped);

/* False if NCCL would reject the batch, which should then go to it whole, for its own error. */
bool lampo_batch_is_legal(struct lampo_comm *comm);

/* Launches the next of Lampo's kernels, until the batch's turn says that it has finished. The first
 * turn also orders the batch behind earlier calls. */
ncclResult_t lampo_batch_take_turn(struct lampo_comm *comm);

static inline bool lampo_batch_has_served(const struct lampo_batch *batch) {
    return batch->has_served_collectives || batch->has_served_messages;
}

/* Whether lampo_batch_connect has anything to do. */
bool lampo_batch_connects(const struct lampo_comm *comm);

/* NCCL connects a pair at its first message, and blocks the host to do so. An empty message keeps
 * that where the program expects it. NCCL must have a group open. */
ncclResult_t lampo_batch_connect(struct lampo_comm *comm);

/* Gives NCCL its calls, or with `all` Lampo's too. */
ncclResult_t lampo_batch_hand_over(struct lampo_comm *comm, bool all);

/* Once NCCL's part has returned `result`. */
ncclResult_t lampo_batch_end(struct lampo_comm *comm, ncclResult_t result);

/* With the state lock held, once NCCL reports that it is no longer at work on the communicator. */
ncclResult_t lampo_batch_end_late(struct lampo_comm *comm);

/* Waits until NCCL has launched the previous batch. */
ncclResult_t lampo_batch_await(struct lampo_comm *comm);

void lampo_batch_clear(struct lampo_batch *batch);
void lampo_batch_free(struct lampo_batch *batch);

#endif
