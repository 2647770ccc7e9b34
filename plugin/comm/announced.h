/* Communicators that Lampo learns of from NCCL's profiler interface, with no handle. This is how a
 * net plugin meets a process's first communicator, whose creation is under way as it loads. */
#ifndef LAMPO_COMM_ANNOUNCED_H
#define LAMPO_COMM_ANNOUNCED_H

#include "comm/comm.h"

/* Starts set-up at once: a rank that never makes a call must still vote. */
void lampo_announced_add(const struct lampo_nccl *nccl, const void *inside, uint64_t hash, int rank,
                         int ranks);

void lampo_announced_withdraw(const void *inside);

/* Takes the announcement of a communicator whose creation was hooked too out of the table, and
 * returns a reference to it; or NULL. */
struct lampo_comm *lampo_announced_claim(const struct lampo_comm *hooked);

/* A reference to the communicator of `handle`, once its set-up has ended; or NULL. */
struct lampo_comm *lampo_comm_acquire(const struct lampo_nccl *nccl, ncclComm_t handle);

/* The same for one that has been found. It drops the caller's reference if it returns NULL. */
struct lampo_comm *lampo_comm_settle(struct lampo_comm *comm);

#endif
