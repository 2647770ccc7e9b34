/* What a process holds, for tests that look for leaks. */
#ifndef TEST_SETUP_HOLDINGS_H
#define TEST_SETUP_HOLDINGS_H

#include "sim/sim.h"

struct holdings {
    struct sim_usage gpu;
    int descriptors;
    int threads;
};

struct holdings holdings_now(void);

/* Allows time for a teardown that is under way. Kernels and status pages stay with a context. */
void expect_holdings(const struct holdings *before);

#endif
