#include "cli/bench/grouped.h"

static struct point one_call_of(const struct point *group) {
    struct point one = *group;
    one.operation = &operations[group->operation->each];
    one.bytes /= group->grouped;
    one.operation->shape(&one);
    return one;
}

void shape_group(struct point *point) {
    struct point one = one_call_of(point);
    point->count = one.count;
    point->send_count = one.send_count * point->grouped;
    point->recv_count = one.recv_count * point->grouped;
    point->bytes = one.bytes * point->grouped;
}

void issue_group(const struct point *point, const struct call *call) {
    struct point one = one_call_of(point);
    struct call each = *call;
    NCCL(call->nccl->GroupStart());
    for (int i = 0; i < point->grouped; i++) {
        one.operation->issue(&one, &each);
        each.send += one.send_count * types[one.type].size;
        each.recv += one.recv_count * types[one.type].size;
    }
    NCCL(call->nccl->GroupEnd());
}

void describe_group(struct data *data, const struct point *point, int rank) {
    struct point one = one_call_of(point);
    for (int i = 0; i < point->grouped; i++) {
        one.operation->describe(data, &one, rank);
        data->inputs_passed += one.send_count;
        data->outputs_passed += one.recv_count;
    }
}
