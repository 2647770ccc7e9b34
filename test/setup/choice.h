/* What set-up has chosen for a communicator. */
#ifndef TEST_SETUP_CHOICE_H
#define TEST_SETUP_CHOICE_H

#include "harness/harness.h"

/* Keeps workspaces small, and so set-up quick. */
#define SMALL_LIMITS "LAMPO_MAX_BYTES=8K "

enum choice { STAYS_NCCLS, PEER_STORES, MULTICAST };

/* Waits for set-up to end. */
enum choice choice_of(ncclComm_t comm);

/* Asserts the choice, and that an all-reduce and an all-to-all take that path and are right. */
void expect_choice(const struct rank *self, ncclComm_t comm, enum choice choice);

/* A job's function, for the choice in its argument. */
void expect_argument(struct rank *self);

#endif
