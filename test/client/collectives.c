/* Results of single calls: every operation, type, operator, count and alignment. */
#include "client.h"

#include <string.h>

static void every_type_and_operator(struct rank *self) {
    for (ncclDataType_t type = 0; type < reducible_types(self); type++) {
        for (ncclRedOp_t reduction = 0; reduction < (ncclRedOp_t)REDUCTIONS; reduction++) {
            struct call call = {.type = type, .reduction = reduction};
            const struct {
                lampoOp_t op;
                size_t count;
                enum expected_path path;
                enum values values;
            } forms[] = {
                {lampoOpAllReduce, 67, ONE_SHOT, ORDINARY},
                {lampoOpAllReduce, 301, ONE_SHOT, ANY_BITS},
                {lampoOpAllReduce, ONE_SHOT_LIMIT / type_bytes(type) + 1, TWO_SHOT,
                 type % 2 == reduction % 2 ? ORDINARY : ANY_BITS},
                {lampoOpReduceScatter, 45, SERVED, reduction % 2 ? ANY_BITS : ORDINARY},
                {lampoOpReduce, 45, SERVED, reduction % 2 ? ORDINARY : ANY_BITS},
            };
            for (size_t i = 0; i < LENGTH(forms); i++) {
                call.op = forms[i].op;
                call.count = forms[i].count;
                call.path = forms[i].path;
                call.values = forms[i].values;
                call.root = (int)(type + reduction) % self->ranks;
                plan(self, call);
            }
        }
        run_batch(self);
    }
}

static void copies_of_every_type(struct rank *self) {
    const lampoOp_t ops[] = {lampoOpAllGather, lampoOpBroadcast, lampoOpAlltoAll, lampoOpGather,
                             lampoOpScatter};
    for (ncclDataType_t type = 0; type < (ncclDataType_t)TYPES; type++)
        for (size_t i = 0; i < LENGTH(ops); i++)
            PLAN(self, .op = ops[i], .type = type, .count = 77, .values = ANY_BITS,
                 .root = (int)type % self->ranks);
    run_batch(self);
}

/* Alignment and working in place differ between ranks, and must not steer the route. */
static void any_count_and_alignment(struct rank *self) {
    const size_t counts[] = {0, 1, 3, 7, 9, 32, 121, 256, 1023};
    const ncclDataType_t types[] = {ncclUint8, ncclBfloat16, ncclFloat16, ncclFloat, ncclDouble};
    uint64_t local = self->rank;
    for (int round = 0; round < scaled(self, 2, 20); round++) {
        for (size_t i = 0; i < LENGTH(counts); i++)
            for (lampoOp_t op = 0; op < lampoOpSend; op++) {
                ncclDataType_t type = types[(2 * (size_t)round + i + op) % LENGTH(types)];
                size_t size = type_bytes(type);
                PLAN(self, .op = op, .type = type, .count = counts[i], .root = i % self->ranks,
                     .in_place = random_below(&local, 2),
                     .send_offset = random_below(&local, 16 / size) * size,
                     .recv_offset = random_below(&local, 16 / size) * size);
            }
        run_batch(self);
    }
}

static void check_thresholds(struct rank *self, lampoOp_t op, ncclDataType_t type) {
    EXPECT(path_of(self, op, 1, type) != lampoPathNccl);
    for (size_t count = 1; path_of(self, op, count, type) != lampoPathNccl; count++) {
        count = last_on_path(self, op, count, type);
        for (size_t near = count - 1; near <= count + 1; near++) {
            PLAN(self, .op = op, .type = type, .count = near, .root = self->ranks - 1,
                 .path = near <= count ? SERVED : EITHER, .in_place = near < count);
            run_batch(self);
        }
    }
}

static void both_sides_of_every_threshold(struct rank *self) {
    for (lampoOp_t op = 0; op < lampoOpSend; op++)
        check_thresholds(self, op, op == lampoOpAllReduce ? ncclBfloat16 : ncclFloat);
}

static void limits_are_as_set(struct rank *self) {
    size_t ranks = self->ranks;
    EXPECT_EQUAL(last_on_path(self, lampoOpAllReduce, 1, ncclUint8), ONE_SHOT_LIMIT);
    EXPECT_EQUAL(last_on_path(self, lampoOpAllReduce, ONE_SHOT_LIMIT + 1, ncclUint8),
                 COLLECTIVE_LIMIT);
    EXPECT_EQUAL(last_on_path(self, lampoOpAllGather, 1, ncclUint8), COLLECTIVE_LIMIT / ranks);
    EXPECT_EQUAL(last_on_path(self, lampoOpReduceScatter, 1, ncclUint8), COLLECTIVE_LIMIT / ranks);
    EXPECT_EQUAL(last_on_path(self, lampoOpBroadcast, 1, ncclUint8), COLLECTIVE_LIMIT);
    EXPECT_EQUAL(last_on_path(self, lampoOpReduce, 1, ncclUint8), COLLECTIVE_LIMIT);
    for (lampoOp_t op = lampoOpAlltoAll; op <= lampoOpRecv; op++)
        EXPECT_EQUAL(last_on_path(self, op, 1, ncclUint8), MESSAGE_LIMIT);
}

static void reserved_words(struct rank *self) {
    const ncclDataType_t types[] = {ncclUint32, ncclUint8, ncclFloat, ncclBfloat16, ncclInt64};
    for (size_t i = 0; i < LENGTH(types); i++) {
        for (lampoOp_t op = 0; op <= lampoOpAlltoAll; op++)
            PLAN(self, .op = op, .type = types[i], .count = 203, .values = RESERVED,
                 .root = i % self->ranks);
        PLAN(self, .op = lampoOpAllReduce, .type = types[i], .values = RESERVED, .path = TWO_SHOT,
             .reduction = i % 2 ? ncclSum : ncclMax,
             .count = ONE_SHOT_LIMIT / type_bytes(types[i]) + 1);
    }
    run_batch(self);
}

/* A large call after small ones finds whatever the last large one left in the slots. */
static void changing_sizes_with_a_late_rank(struct rank *self) {
    const size_t bytes[] = {COLLECTIVE_LIMIT, 16, 16, COLLECTIVE_LIMIT, ONE_SHOT_LIMIT, 16, 16};
    for (int round = 0; round < scaled(self, 2, 10); round++) {
        ncclDataType_t type = round % 2 ? ncclFloat : ncclBfloat16;
        for (size_t i = 0; i < LENGTH(bytes); i++)
            PLAN(self, .op = lampoOpAllReduce, .type = type, .count = bytes[i] / type_bytes(type));
        upload(self);
        if (self->rank == round % self->ranks)
            stall(self->stream, 2000);
        issue_all(self);
        finish(self);
    }
}

/* A root, or a rank that only sends to one, has the least reason to wait for the others. */
static void many_calls_in_flight(struct rank *self) {
    enum { RUN_LENGTH = 6 };
    /* The last is too long for the deep tiles, whose buffers come round seldom. */
    const size_t counts[] = {896, 2304, (size_t)COLLECTIVE_LIMIT / self->ranks / 3};
    uint64_t local = self->rank;
    for (int round = 0; round < scaled(self, 2, 20); round++) {
        for (int i = 0; i < RUN_LENGTH * lampoOpAlltoAll; i++)
            PLAN(self, .op = i / RUN_LENGTH, .type = ncclBfloat16,
                 .count = counts[i % 2 ? 2 : i / 2 % 2], .root = round % self->ranks);
        upload(self);
        size_t count;
        const struct call *calls = planned_calls(self, &count);
        for (size_t i = 0; i < count; i++) {
            if (random_below(&local, 8) == 0)
                stall(self->stream, 1000);
            issue(&calls[i]);
        }
        finish(self);
    }
}

/* More calls than any cell has buffers, in which only the late rank has anything to receive. */
static void rooted_calls_ahead_of_a_late_rank(struct rank *self) {
    enum { CALLS = 140, LATE = 1 };
    for (lampoOp_t op = lampoOpBroadcast; op <= lampoOpReduce; op++) {
        for (int i = 0; i < CALLS; i++)
            PLAN(self, .op = op, .type = ncclInt32, .count = 8,
                 .root = op == lampoOpReduce ? LATE : 0);
        upload(self);
        if (self->rank == LATE)
            stall(self->stream, 50000);
        issue_all(self);
        finish(self);
    }
}

static void input_overwritten_at_once(struct rank *self) {
    for (lampoOp_t op = 0; op < lampoOpSend; op++) {
        struct call *call = PLAN(self, .op = op, .type = ncclBfloat16, .count = 4096);
        upload(self);
        if (self->rank == 1)
            stall(self->stream, 2000);
        issue(call);
        CU(cuMemsetD8Async((CUdeviceptr)call->send.device, 0xFF, call->send.bytes, self->stream));
        memset(call->send.before, 0xFF, call->send.bytes);
        finish(self);
    }
}

static void custom_operator_is_forwarded(struct rank *self) {
    float one = 1;
    ncclRedOp_t scaled_sum;
    NCCL(ncclRedOpCreatePreMulSum(&scaled_sum, &one, ncclFloat, ncclScalarHostImmediate,
                                  self->comm));
    struct call call =
        *PLAN(self, .op = lampoOpAllReduce, .type = ncclFloat, .count = 5, .path = UNASKED);
    call.reduction = scaled_sum;
    uint64_t forwarded = calls_on_path(self->comm, lampoOpAllReduce, lampoPathNccl);
    upload(self);
    NCCL(ncclGroupStart());
    issue(&call);
    NCCL(ncclRedOpDestroy(scaled_sum, self->comm));
    NCCL(ncclGroupEnd());
    finish(self);
    EXPECT_EQUAL(calls_on_path(self->comm, lampoOpAllReduce, lampoPathNccl), forwarded + 1);
}

static void other_spellings(struct rank *self) {
    const struct call *old = PLAN(self, .op = lampoOpBroadcast, .type = ncclInt32, .count = 50,
                                  .root = 1, .in_place = true);
    const struct call *twin = PLAN(self, .op = lampoOpAllReduce, .type = ncclInt32, .count = 50);
    upload(self);
    NCCL(ncclBcast(old->recv.device, old->count, old->type, old->root, self->comm, self->stream));
    NCCL(ncclAllReduceConfig(twin->send.device, twin->recv.device, twin->count, twin->type, ncclSum,
                             self->comm, self->stream, NULL));
    finish(self);
}

static void a_configuration_is_forwarded(struct rank *self) {
    ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
    const struct call *call =
        PLAN(self, .op = lampoOpAlltoAll, .type = ncclInt32, .count = 50, .path = UNASKED);
    uint64_t forwarded = calls_on_path(self->comm, call->op, lampoPathNccl);
    upload(self);
    NCCL(ncclAlltoAllConfig(call->send.device, call->recv.device, call->count, call->type,
                            self->comm, self->stream, &config));
    EXPECT_EQUAL(calls_on_path(self->comm, call->op, lampoPathNccl), forwarded + 1);
    finish(self);
}

static void results(struct rank *self) {
    STEP(self, limits_are_as_set);
    STEP(self, every_type_and_operator);
    STEP(self, copies_of_every_type);
    STEP(self, any_count_and_alignment);
    STEP(self, both_sides_of_every_threshold);
    STEP(self, custom_operator_is_forwarded);
    STEP(self, other_spellings);
    STEP(self, a_configuration_is_forwarded);
}

/* self->argument is set where multicast is turned off. */
static void protocol(struct rank *self) {
    if (on_simulator())
        EXPECT_EQUAL(comm_info(self->comm).multicast, self->ranks > 2 && !self->argument);
    STEP(self, reserved_words);
    STEP(self, changing_sizes_with_a_late_rank);
    STEP(self, many_calls_in_flight);
    STEP(self, rooted_calls_ahead_of_a_late_rank);
    STEP(self, input_overwritten_at_once);
}

TEST(collectives_results) {
    RUN_AT("2 3 4 8", "2 3 8", .run = results, .env = SMALL_LIMITS);
}

TEST(collectives_protocol) {
    RUN_AT("2 4", "2 8", .run = protocol, .env = SMALL_LIMITS);
}

TEST(collectives_protocol_without_multicast) {
    RUN_AT("3", "", .run = protocol, .env = SMALL_LIMITS "LAMPO_MULTICAST=0", .argument = true);
}

static void shapes(struct rank *self) {
    STEP(self, any_count_and_alignment);
    STEP(self, reserved_words);
    STEP(self, both_sides_of_every_threshold);
}

TEST(collectives_at_other_rank_counts) {
    RUN_AT("5 6 7", "7", .run = shapes, .env = SMALL_LIMITS);
}

TEST(collectives_on_threads) {
    RUN_AT("4", "2", .run = shapes, .env = SMALL_LIMITS, .threads = true);
}

static void every_16_bit_pattern(struct rank *self) {
    const lampoOp_t ops[] = {lampoOpAllReduce, lampoOpBroadcast, lampoOpScatter};
    for (size_t i = 0; i <= LENGTH(ops); i++) {
        lampoOp_t op = ops[i % LENGTH(ops)];
        PLAN(self, .op = op, .type = i == 0 ? ncclFloat16 : ncclBfloat16, .values = COUNTING,
             .count = 2 << 16);
        run_batch(self);
    }
}

static void all_reduce_thresholds(struct rank *self) {
    check_thresholds(self, lampoOpAllReduce, ncclInt64);
}

static void default_limits(struct rank *self) {
    STEP(self, every_16_bit_pattern);
    if (on_simulator())
        STEP(self, all_reduce_thresholds);
    else
        STEP(self, both_sides_of_every_threshold);
}

TEST(collectives_with_default_limits) {
    RUN_AT("2", "2 8", .run = default_limits);
}
