/* Collectives of one group that share a launch. */
#include "client.h"

#include <string.h>

/* Each rank cuts its groups at other places, and the last groups nothing. */
static void run_in_uneven_groups(struct rank *self) {
    size_t count;
    const struct call *calls = planned_calls(self, &count);
    size_t run = self->rank == self->ranks - 1 ? 1 : count - self->rank * 71 % (count - 1);
    upload(self);
    if (self->rank == 1)
        stall(self->stream, 2000);
    for (size_t first = 0; first < count; first += run) {
        NCCL(ncclGroupStart());
        for (size_t i = first; i < first + run && i < count; i++)
            issue(&calls[i]);
        NCCL(ncclGroupEnd());
    }
    finish(self);
}

static void small_all_reduces(struct rank *self) {
    static const ncclDataType_t types[] = {ncclBfloat16, ncclInt32, ncclDouble, ncclFloat,
                                           ncclHalf};
    for (int i = 0; i < 150; i++)
        PLAN(self, .op = lampoOpAllReduce, .type = types[i % 5],
             .reduction = i % 7 ? ncclSum : ncclMax,
             .count = i % 50 == 49 ? TWO_SHOT_FLOATS : 1 + i * 37 % 120, .in_place = i % 4 == 0);
    run_in_uneven_groups(self);
}

static void every_collective_and_root(struct rank *self) {
    for (int i = 0; i < 120; i++)
        PLAN(self, .op = i / 3 % lampoOpAlltoAll, .type = i % 4 ? ncclFloat : ncclUint32,
             .root = i / 2 % self->ranks, .count = 1 + i * 37 % 400, .in_place = i % 7 == 0,
             .values = i % 4 ? ORDINARY : RESERVED);
    run_in_uneven_groups(self);
}

/* Sizes on both sides of each step down in the number of calls that can share. */
static void sizes_that_fill_a_launch(struct rank *self) {
    for (size_t bytes = 2 << 10; bytes <= (size_t)(512 << 10) / self->ranks; bytes *= 2) {
        for (int i = 0; i < 6; i++)
            PLAN(self, .op = i % 2 ? lampoOpBroadcast : lampoOpAllGather, .type = ncclInt8,
                 .count = bytes + (size_t)(i / 4 * 16));
        run_in_uneven_groups(self);
    }
}

/* Each broadcast passes on what the one before has brought. */
static void calls_that_feed_each_other(struct rank *self) {
    enum { CALLS = 4, BYTES = 2000 };
    const struct call *calls[CALLS];
    char first[BYTES], last[BYTES];
    for (int i = 0; i < CALLS; i++)
        calls[i] = PLAN(self, .op = lampoOpBroadcast, .type = ncclInt8, .count = BYTES);
    upload(self);
    NCCL(ncclGroupStart());
    issue(calls[0]);
    for (int i = 1; i < CALLS; i++)
        NCCL(ncclBroadcast(calls[i - 1]->recv.device, calls[i]->recv.device, BYTES, ncclInt8,
                           i % self->ranks, self->comm, self->stream));
    NCCL(ncclGroupEnd());
    CU(cuMemcpyDtoHAsync(first, (CUdeviceptr)calls[0]->recv.device, BYTES, self->stream));
    CU(cuMemcpyDtoHAsync(last, (CUdeviceptr)calls[CALLS - 1]->recv.device, BYTES, self->stream));
    CU(cuStreamSynchronize(self->stream));
    EXPECT(memcmp(first, last, BYTES) == 0);
    EXPECT_EQUAL(calls_on_path(self->comm, lampoOpBroadcast, lampoPathNccl), 0);
    forget(self);
}

static void under_small_limits(struct rank *self) {
    STEP(self, small_all_reduces);
    STEP(self, every_collective_and_root);
    STEP(self, calls_that_feed_each_other);
}

TEST(sharing_with_peers_that_group_otherwise) {
    RUN_AT("2 3 8", "2 3 8", .run = under_small_limits, .env = SMALL_LIMITS);
}

TEST(sharing_at_the_default_sizes) {
    RUN_AT("2 8", "2 4 8", .run = sizes_that_fill_a_launch);
}

static void one_group_of_forty(struct rank *self) {
    for (int i = 0; i < 40; i++)
        PLAN(self, .op = i % 4 ? i % lampoOpAlltoAll : lampoOpAllReduce, .type = ncclFloat,
             .count = 1 + i);
    run_grouped(self);
}

/* A launch counts towards the operation of its first call. */
TEST(sharing_saves_launches) {
    struct outcome outcome = RUN(.run = one_group_of_forty, .ranks = 2, .env = "LAMPO_STATS=1");
    assert_int_equal(count_lines(outcome.errors, "*op=all_reduce path=oneshot *launches=2 *"), 2);
    assert_int_equal(count_lines(outcome.errors, "* path=oneshot *launches=0 *"), 2 * 4);
}
