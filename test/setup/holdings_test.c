/* What a process holds is capped, and is given back. */
#include "choice.h"
#include "holdings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Two communicators fit, a third gets `past_cap`, and the end of one makes room for another. */
static void pass_the_cap(struct rank *self, enum choice past_cap, const char *variable) {
    ncclComm_t comms[3];
    for (int index = 0; index < 3; index++) {
        comms[index] = new_comm(self, NULL);
        expect_choice(self, comms[index], index < 2 ? MULTICAST : past_cap);
    }
    EXPECT(strstr(comm_info(comms[2]).reason, variable));
    NCCL(ncclCommDestroy(comms[0]));
    comms[0] = new_comm(self, NULL);
    for (int index = 0; index < 3; index++) {
        expect_choice(self, comms[index], index < 2 ? MULTICAST : past_cap);
        barrier();
        NCCL(ncclCommDestroy(comms[index]));
    }
}

static void pass_the_multicast_cap(struct rank *self) {
    pass_the_cap(self, PEER_STORES, "LAMPO_MAX_MULTICAST_OBJECTS");
}

static void test_multicast_objects_are_capped_in_each_process(void **state) {
    (void)state;
    RUN(.run = pass_the_multicast_cap, .ranks = 3, .no_comm = true, .env = SMALL_LIMITS,
        .rank_env = {[1] = "LAMPO_MAX_MULTICAST_OBJECTS=2"});
}

static void test_threads_count_their_multicast_object_once(void **state) {
    (void)state;
    RUN(.run = pass_the_multicast_cap, .ranks = 4, .threads = true, .no_comm = true,
        .env = SMALL_LIMITS "LAMPO_MAX_MULTICAST_OBJECTS=2");
}

static void pass_the_workspace_cap(struct rank *self) {
    char cap[32];
    snprintf(cap, sizeof cap, "%zu", 2 * comm_info(self->comm).workspaceBytes);
    NCCL(ncclCommDestroy(self->comm));
    self->comm = NULL;
    if (self->rank == 1)
        setenv("LAMPO_MAX_WORKSPACE_BYTES", cap, 1);
    pass_the_cap(self, STAYS_NCCLS, "LAMPO_MAX_WORKSPACE_BYTES");
}

static void test_workspace_is_capped_in_each_process(void **state) {
    (void)state;
    RUN(.run = pass_the_workspace_cap, .ranks = 3, .env = SMALL_LIMITS);
}

static void stay_small(struct rank *self) {
    EXPECT(choice_of(self->comm) != STAYS_NCCLS);
    EXPECT(comm_info(self->comm).workspaceBytes <= 32 << 20);
}

static void test_the_default_workspace_is_at_most_32_mib(void **state) {
    (void)state;
    for (int ranks = 2; ranks <= 8; ranks++)
        RUN(.run = stay_small, .ranks = ranks, .threads = true, .env = "SIM_SMS=132");
}

static void live_inside_a_capture(struct rank *self) {
    begin_capture(self->stream);
    ncclComm_t comm = new_comm(self, NULL);
    EXPECT_EQUAL(choice_of(comm), MULTICAST);
    NCCL(ncclCommDestroy(comm));
    CU(cuGraphExecDestroy(end_capture(self->stream)));
}

static void test_taking_and_giving_back_spoil_no_capture(void **state) {
    (void)state;
    RUN(.run = live_inside_a_capture, .ranks = 3, .no_comm = true, .env = SMALL_LIMITS);
}

static void cycle(struct rank *self) {
    expect_choice(self, self->comm, MULTICAST);
    struct holdings before = holdings_now();
    for (int round = 0; round < 1000; round++) {
        note("cycle %d", round);
        ncclComm_t comm = new_comm(self, NULL);
        if (round % 100 == 99)
            expect_choice(self, comm, MULTICAST);
        NCCL(ncclCommDestroy(comm));
    }
    expect_holdings(&before);
    EXPECT_EQUAL(sim_usage().modules, before.gpu.modules);
    EXPECT_EQUAL(sim_usage().host_allocations, before.gpu.host_allocations);
}

static void test_a_thousand_cycles_leak_nothing(void **state) {
    (void)state;
    RUN(.run = cycle, .ranks = 3, .env = SMALL_LIMITS, .seconds = 100);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_multicast_objects_are_capped_in_each_process),
        cmocka_unit_test(test_threads_count_their_multicast_object_once),
        cmocka_unit_test(test_workspace_is_capped_in_each_process),
        cmocka_unit_test(test_the_default_workspace_is_at_most_32_mib),
        cmocka_unit_test(test_taking_and_giving_back_spoil_no_capture),
        cmocka_unit_test(test_a_thousand_cycles_leak_nothing),
    };
    return run_client_tests(argc, argv, tests, LENGTH(tests));
}
