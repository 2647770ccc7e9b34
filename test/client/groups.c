#include "client.h"

static void nested(struct rank *self) {
    plan_one_of_each(self, SERVED);
    upload(self);
    NCCL(ncclGroupStart());
    issue_as_group(self);
    barrier();
    expect_nothing_ran(self);
    NCCL(ncclGroupEnd());
    finish(self);
}

static void empty_and_unmatched(struct rank *self) {
    run_grouped(self);
    EXPECT_EQUAL(ncclGroupEnd(), ncclInvalidUsage);
    check_all_reduce(self, 10, SERVED);
}

static void served_and_forwarded_together(struct rank *self) {
    for (int i = 0; i < 2 * lampoOpSend; i++)
        PLAN(self, .op = i / 2, .type = ncclFloat, .count = i % 2 ? 50 : FORWARDED_FLOATS,
             .path = i % 2 ? SERVED : FORWARDED);
    run_grouped(self);
}

static void hundreds_of_collectives(struct rank *self) {
    for (int i = 0; i < 300; i++)
        PLAN(self, .op = i % lampoOpSend, .type = ncclInt32, .count = 1 + i % 40,
             .root = i % self->ranks);
    run_grouped(self);
}

/* Every call of a group waits for all of its streams, and each of them waits for every call. */
static void several_streams(struct rank *self) {
    CUstream other = new_stream();
    for (lampoOp_t op = lampoOpAllReduce; op <= lampoOpAlltoAll; op += lampoOpAlltoAll) {
        const struct call *first = PLAN(self, .op = op, .type = ncclFloat, .count = 64);
        PLAN(self, .op = op, .type = ncclFloat, .count = 64, .stream = other);
        upload(self);
        CUdeviceptr input = (CUdeviceptr)first->send.device;
        CU(cuMemsetD8Async(input, 0, first->send.bytes, self->stream));
        follow(other, self->stream);
        stall(other, 5000);
        CU(cuMemcpyHtoDAsync(input, first->send.before, first->send.bytes, other));
        issue_as_group(self);
        finish(self);
    }
    CU(cuStreamDestroy(other));
}

static void several_communicators(struct rank *self) {
    ncclComm_t reversed;
    NCCL(ncclCommSplit(self->comm, 0, self->ranks - self->rank, &reversed, NULL));
    struct rank other = member_of(self, reversed);
    for (int own_stream = 0; own_stream < 2; own_stream++) {
        if (own_stream)
            other.stream = new_stream();
        plan_one_of_each(self, SERVED);
        plan_one_of_each(&other, SERVED);
        upload(self);
        size_t count;
        const struct call *calls = planned_calls(self, &count);
        /* NCCL sorts a group's communicators, so ranks need not name them in the same order. */
        NCCL(ncclGroupStart());
        for (size_t i = 0; i < count; i++)
            issue(&calls[(i + self->rank % 2 * count / 2) % count]);
        NCCL(ncclGroupEnd());
        follow(self->stream, other.stream);
        finish(self);
    }
    NCCL(ncclCommDestroy(reversed));
    CU(cuStreamDestroy(other.stream));
}

/* Only rank 0 makes the calls: one that slipped out would put it out of step. */
static void discarded_on_error(struct rank *self) {
    if (self->rank == 0) {
        plan_one_of_each(self, SERVED);
        struct call bad = *PLAN(self, .op = lampoOpBroadcast, .type = ncclFloat, .count = 1);
        upload(self);
        NCCL(ncclGroupStart());
        issue_all(self);
        bad.root = self->ranks;
        EXPECT_EQUAL(try_issue(&bad), ncclInvalidArgument);
        EXPECT_EQUAL(ncclGroupEnd(), ncclInvalidArgument);
        expect_nothing_ran(self);
    }
    forget(self);
    check_one_of_each(self, SERVED);
}

static void discarded_by_simulation(struct rank *self) {
    plan_one_of_each(self, SERVED);
    upload(self);
    NCCL(ncclGroupStart());
    issue_all(self);
    ncclSimInfo_t estimate = NCCL_SIM_INFO_INITIALIZER;
    NCCL(ncclGroupSimulateEnd(&estimate));
    NCCL(ncclGroupStart());
    NCCL(ncclGroupEnd());
    expect_nothing_ran(self);
    forget(self);
    check_one_of_each(self, SERVED);
}

static void *all_reduce_elsewhere(void *self) {
    check_all_reduce(self, 10, SERVED);
    return NULL;
}

static void a_group_belongs_to_its_thread(struct rank *self) {
    NCCL(ncclGroupStart());
    on_new_thread(all_reduce_elsewhere, self);
    NCCL(ncclGroupEnd());
}

static void groups(struct rank *self) {
    check_one_of_each(self, SERVED);
    STEP(self, nested);
    STEP(self, empty_and_unmatched);
    STEP(self, served_and_forwarded_together);
    STEP(self, hundreds_of_collectives);
    STEP(self, several_streams);
    STEP(self, several_communicators);
    STEP(self, discarded_on_error);
    STEP(self, discarded_by_simulation);
    STEP(self, a_group_belongs_to_its_thread);
}

TEST(groups_of_every_kind) {
    RUN_AT("3", "4", .run = groups, .env = SMALL_LIMITS);
}

static void check_from_one_thread(const struct rank *all, int count) {
    for (int forwarded = 0; forwarded < 2; forwarded++) {
        for (int i = 0; i < count; i++) {
            plan_one_of_each(&all[i], SERVED);
            for (lampoOp_t op = 0; forwarded && op <= lampoOpAlltoAll; op += lampoOpAlltoAll)
                PLAN(&all[i], .op = op, .type = ncclFloat, .count = FORWARDED_FLOATS,
                     .path = FORWARDED);
            upload(&all[i]);
        }
        NCCL(ncclGroupStart());
        for (int i = 0; i < count; i++)
            issue_all(&all[i]);
        NCCL(ncclGroupEnd());
        for (int i = 0; i < count; i++)
            finish(&all[i]);
    }
}

/* More launches than a stream's queue holds: no rank's can all be made before another's first. */
static void check_a_long_group_from_one_thread(const struct rank *all, int count) {
    struct call calls[MAX_RANKS];
    for (int i = 0; i < count; i++) {
        calls[i] = *PLAN(&all[i], .op = lampoOpAllGather, .type = ncclFloat, .count = 1);
        upload(&all[i]);
    }
    NCCL(ncclGroupStart());
    for (int i = 0; i < count; i++)
        for (int repeat = 0; repeat < 1500; repeat++)
            issue(&calls[i]);
    NCCL(ncclGroupEnd());
    for (int i = 0; i < count; i++)
        finish(&all[i]);
}

static void create_all_at_once(struct rank *all, int count) {
    int devices[MAX_RANKS] = {0};
    ncclComm_t comms[MAX_RANKS];
    for (int i = 0; i < count; i++)
        devices[i] = all[i].device;
    NCCL(ncclCommInitAll(comms, count, devices));
    for (int i = 0; i < count; i++)
        all[i].comm = comms[i];
}

static void create_in_a_group(struct rank *all, int count) {
    ncclUniqueId id;
    NCCL(ncclGetUniqueId(&id));
    NCCL(ncclGroupStart());
    for (int i = 0; i < count; i++) {
        CU(cuCtxSetCurrent(all[i].context));
        NCCL(ncclCommInitRank(&all[i].comm, count, id, i));
    }
    NCCL(ncclGroupEnd());
}

/* The other threads only lend their devices and buffers. */
static void one_thread_drives_all(struct rank *self) {
    struct rank *all = self->shared;
    all[self->rank] = *self;
    barrier();
    if (self->rank != 0)
        return;
    note("ncclCommInitAll");
    create_all_at_once(all, self->ranks);
    check_from_one_thread(all, self->ranks);
    check_a_long_group_from_one_thread(all, self->ranks);
    for (int i = 0; i < self->ranks; i++)
        NCCL(ncclCommDestroy(all[i].comm));

    note("ncclCommInitRank in a group");
    create_in_a_group(all, self->ranks);
    check_from_one_thread(all, self->ranks);
    NCCL(ncclGroupStart());
    for (int i = 0; i < self->ranks; i++)
        NCCL(ncclCommDestroy(all[i].comm));
    NCCL(ncclGroupEnd());
}

TEST(groups_over_several_gpus) {
    RUN_AT("2 4", "2", .run = one_thread_drives_all, .env = SMALL_LIMITS, .threads = true,
           .no_comm = true);
}

/* A kernel that was loaded only now could wait for the first, which waits for rank 1. */
static void new_kernels_behind_a_waiting_one(struct rank *self) {
    enum { ISSUED };
    PLAN(self, .op = lampoOpAllReduce, .type = ncclFloat, .count = 4096);
    PLAN(self, .op = lampoOpAllReduce, .type = ncclBfloat16, .count = 8);
    PLAN(self, .op = lampoOpAllGather, .type = ncclInt8, .count = 8);
    upload(self);
    barrier();
    if (self->rank == 1)
        await_flag(ISSUED);
    issue_all(self);
    raise_flag(ISSUED);
    finish(self);
}

TEST(groups_need_no_lazy_load) {
    RUN(.run = new_kernels_behind_a_waiting_one, .ranks = 2, .threads = true,
        .env = SMALL_LIMITS "CUDA_MODULE_LOADING=LAZY");
}

static void signal_grouped_with_a_receive(struct rank *self) {
    for (int round = 0; round < 2; round++) {
        plan_message(self, self->rank ? lampoOpSend : lampoOpRecv, 1 - self->rank, 100);
        upload(self);
        NCCL(ncclGroupStart());
        if (round == 1 && self->rank == 0)
            NCCL(ncclSignal(1, 0, 0, 0, self->comm, self->stream));
        if (round == 1 && self->rank == 1) {
            NCCL(ncclWaitSignal(1, &(ncclWaitSignalDesc_t){.opCnt = 1}, self->comm, self->stream));
            NCCL(ncclGroupEnd());
            NCCL(ncclGroupStart());
        }
        issue_all(self);
        NCCL(ncclGroupEnd());
        finish(self);
    }
}

TEST(groups_do_not_hold_back_one_sided_calls) {
    RUN_AT("2", "", .run = signal_grouped_with_a_receive, .env = SMALL_LIMITS);
}
