#include "choice.h"

#include "sim/sim.h"

enum choice choice_of(ncclComm_t comm) {
    lampoCommInfo_t info = comm_info(comm);
    EXPECT_EQUAL(info.workspaceBytes > 0, info.served);
    EXPECT_EQUAL(info.reason[0] == '\0', info.multicast);
    return info.served ? PEER_STORES + info.multicast : STAYS_NCCLS;
}

void expect_choice(const struct rank *self, ncclComm_t comm, enum choice choice) {
    enum choice chosen = choice_of(comm);
    if (chosen != choice)
        FAIL("the choice is %d, not %d: %s", chosen, choice, comm_info(comm).reason);
    struct rank member = member_of(self, comm);
    enum expected_path path = choice == STAYS_NCCLS ? FORWARDED : SERVED;
    uint64_t multicast_stores = sim_count("multicast_cell");
    PLAN(&member, .op = lampoOpAllReduce, .type = ncclFloat32, .count = 100, .path = path);
    PLAN(&member, .op = lampoOpAlltoAll, .type = ncclUint8, .count = 100, .path = path);
    run_batch(&member);
    if (!ranks_are_threads())
        EXPECT_EQUAL(sim_count("multicast_cell") > multicast_stores, choice == MULTICAST);
}

void expect_argument(struct rank *self) {
    expect_choice(self, self->comm, self->argument);
}
