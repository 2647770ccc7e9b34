/* Any call of set-up fails on one rank, or that rank dies there. */
#include "choice.h"
#include "holdings.h"

#include <string.h>

enum { RANKS = 3 };

/* What the failing rank tells the others. */
struct trial {
    char call[64]; /* Empty if the fault was not reached. */
    enum choice choice;
};

/* Creates, uses and destroys a communicator with `fault` armed on the rank in the argument. */
static struct trial try_with(struct rank *self, struct sim_fault fault) {
    bool victim = self->rank == self->argument;
    note("%s, call %d", fault.call ? fault.call : "any", fault.nth);
    sim_fail(victim ? &fault : NULL);
    ncclComm_t comm = new_comm(self, NULL);
    struct trial trial = {.choice = choice_of(comm)};
    if (victim && sim_failed_call())
        strncpy(trial.call, sim_failed_call(), sizeof trial.call - 1);
    sim_fail(NULL);
    share(victim, &trial, sizeof trial);
    expect_choice(self, comm, trial.choice);
    NCCL(ncclCommDestroy(comm));
    return trial;
}

/* These come once in a context, so each is reached only because the one before it has failed. */
static void fail_first_uses(struct rank *self) {
    const struct sim_fault faults[] = {{.call = "cuModuleLoadData", .nth = 1},
                                       {.call = "cuModuleGetFunction", .nth = 1},
                                       {.call = "cuModuleGetFunction", .nth = 20},
                                       {.call = "cuMemHostAlloc", .nth = 1}};
    for (size_t fault = 0; fault < LENGTH(faults); fault++)
        EXPECT_EQUAL(try_with(self, faults[fault]).choice, STAYS_NCCLS);
    EXPECT_EQUAL(sim_usage().modules, 1);
}

static void sweep(struct rank *self) {
    fail_first_uses(self);
    struct holdings before = holdings_now();
    int times_chosen[MULTICAST + 1] = {0};
    for (int nth = 1;; nth++) {
        struct trial trial = try_with(self, (struct sim_fault){.nth = nth});
        expect_holdings(&before);
        times_chosen[trial.choice]++;
        if (strstr(trial.call, "cuMulticast"))
            EXPECT_EQUAL(trial.choice, PEER_STORES);
        if (!trial.call[0]) {
            EXPECT_EQUAL(trial.choice, MULTICAST);
            break;
        }
    }
    EXPECT(times_chosen[STAYS_NCCLS] >= 30 && times_chosen[PEER_STORES] >= 10);
}

static void test_each_call_fails_in_turn(void **state) {
    (void)state;
    /* Rank 0 creates the multicast object, which the others import. */
    for (int victim = 0; victim < RANKS; victim += RANKS - 1)
        RUN(.run = sweep, .ranks = RANKS, .argument = victim, .no_comm = true, .env = SMALL_LIMITS);
}

/* A call from each round of set-up. */
static const struct sim_fault deaths[] = {
    {.call = "cuDeviceGetUuid", .nth = 1},      {.call = "cuMemCreate", .nth = 1},
    {.call = "cuMemSetAccess", .nth = 1},       {.call = "cuLaunchKernelEx", .nth = 1},
    {.call = "cuMemcpyDtoHAsync", .nth = 1},    {.call = "cuMulticastCreate", .nth = 1},
    {.call = "cuMulticastAddDevice", .nth = 1}, {.call = "cuMulticastBindMem", .nth = 1},
    {.call = "cuMemSetAccess", .nth = 2},       {.call = "cuLaunchKernelEx", .nth = 2},
    {.call = "cuMemcpyDtoHAsync", .nth = 2},
};

static void outlive_rank_0(struct rank *self) {
    ncclComm_t first = new_comm(self, NULL);
    expect_choice(self, first, MULTICAST);
    struct holdings before = holdings_now();
    struct sim_fault death = deaths[self->argument];
    death.die = true;
    sim_fail(self->rank == 0 ? &death : NULL);
    ncclComm_t comm = new_comm(self, NULL);
    EXPECT_EQUAL(choice_of(comm), STAYS_NCCLS);
    NCCL(ncclCommAbort(comm));
    expect_holdings(&before);
    NCCL(ncclCommAbort(first));
}

static void test_a_rank_dies_in_each_round(void **state) {
    (void)state;
    for (size_t death = 0; death < LENGTH(deaths); death++)
        RUN(.run = outlive_rank_0, .ranks = RANKS, .argument = death, .no_comm = true, .may_die = 1,
            .env = SMALL_LIMITS);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_call_fails_in_turn),
        cmocka_unit_test(test_a_rank_dies_in_each_round),
    };
    return run_client_tests(argc, argv, tests, LENGTH(tests));
}
