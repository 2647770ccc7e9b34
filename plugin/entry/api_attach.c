/* lampoCommAttach and lampoCommDetach. */
#include "comm/creation.h"
#include "comm/forward.h"
#include "comm/registry.h"
#include "entry/api.h"
#include "entry/rebind.h"
#include "platform/context.h"

#include <limits.h>

struct exchange {
    CUstream stream;
    CUdeviceptr buffer;
    struct lampo_comm *comm;
};

/* Every rank ends with the sum of all ranks' words, and so knows that all have called. */
static ncclResult_t sum_over_ranks(const struct lampo_target *target,
                                   const struct exchange *exchange, uint64_t *word) {
    void *buffer = (void *)exchange->buffer; // NOLINT(performance-no-int-to-ptr)
    struct lampo_call call = {.op = lampoOpAllReduce,
                              .send = buffer,
                              .recv = buffer,
                              .count = 1,
                              .type = ncclUint64,
                              .stream = exchange->stream};
    ncclResult_t result = lampo_api_cuda(
        lampo_cu.MemcpyHtoDAsync(exchange->buffer, word, sizeof *word, exchange->stream));
    if (result == ncclSuccess)
        result = lampo_target_issue(target, &call);
    if (result == ncclSuccess)
        result = lampo_api_cuda(lampo_cu.StreamSynchronize(exchange->stream));
    if (result == ncclSuccess)
        result = lampo_api_cuda(
            lampo_cu.MemcpyDtoHAsync(word, exchange->buffer, sizeof *word, exchange->stream));
    return result == ncclSuccess ? lampo_api_cuda(lampo_cu.StreamSynchronize(exchange->stream))
                                 : result;
}

/* The first sum gives the ranks a key; the second proves that each has opened its rendezvous. */
static ncclResult_t meet(const struct lampo_target *target, const struct exchange *exchange) {
    struct lampo_comm *comm = exchange->comm;
    uint64_t key = lampo_lineage_random().key;
    ncclResult_t result = sum_over_ranks(target, exchange, &key);
    if (result != ncclSuccess)
        return result;
    lampo_creation_reopen(comm, key);
    result = sum_over_ranks(target, exchange, &key);
    lampo_creation_all_entered(comm);
    return result;
}

static ncclResult_t meet_on_gpu(const struct lampo_target *target, const struct lampo_gpu *gpu,
                                void *comm) {
    (void)gpu;
    struct exchange exchange = {.comm = comm};
    ncclResult_t result =
        lampo_api_cuda(lampo_cu.StreamCreate(&exchange.stream, CU_STREAM_NON_BLOCKING));
    if (result != ncclSuccess)
        return result;
    result =
        lampo_api_cuda(lampo_cu.MemAllocAsync(&exchange.buffer, sizeof(uint64_t), exchange.stream));
    if (result == ncclSuccess) {
        result = meet(target, &exchange);
        lampo_cu.MemFreeAsync(exchange.buffer, exchange.stream);
        lampo_cu.StreamSynchronize(exchange.stream);
    }
    lampo_cu.StreamDestroy(exchange.stream);
    return result;
}

static ncclResult_t make_known(struct lampo_target *target) {
    struct lampo_comm *comm = lampo_comm_new(target->nccl);
    if (!comm)
        return lampo_api_fail(ncclSystemError, "lampoCommAttach: out of memory");
    if (!lampo_creation_query(target->nccl, target->handle, &comm->rank, &comm->ranks,
                              &comm->device)) {
        lampo_comm_release(comm);
        return lampo_api_fail(ncclInvalidArgument,
                              "lampoCommAttach: the communicator is not ready");
    }
    comm->config.max_ctas = INT_MAX;
    comm->creation.stage = LAMPO_SETTLED;
    comm->handle = target->handle;
    lampo_creation_read_settings(comm);
    lampo_registry_add(comm);
    target->comm = comm;
    return ncclSuccess;
}

/* Ranks may differ on whether they know the communicator, but never on whether they serve it. */
static ncclResult_t attach(struct lampo_target *target) {
    ncclResult_t result = target->comm ? ncclSuccess : make_known(target);
    if (!target->comm || target->comm->resources)
        return result;
    struct lampo_comm *comm = target->comm;
    comm->policy.own_calls_only = true;
    if (lampo_is_servable_size(comm->ranks))
        result = lampo_target_on_gpu(target, meet_on_gpu, comm);
    if (result == ncclSuccess)
        lampo_creation_set_up(comm);
    else
        lampo_creation_close_rendezvous(comm);
    return result;
}

ncclResult_t lampoCommAttach(ncclComm_t comm) {
    struct lampo_target target;
    ncclResult_t result = lampo_target_open_collective(&target, __func__, comm);
    if (result != ncclSuccess)
        return result;
    /* So that Lampo sees the communicator's abort and its end, and can order its other calls. */
    lampo_rebind_imports();
    result = attach(&target);
    lampo_target_close(&target);
    return result;
}

ncclResult_t lampoCommDetach(ncclComm_t comm) {
    struct lampo_target target;
    ncclResult_t result = lampo_target_open(&target, __func__, comm);
    if (result != ncclSuccess)
        return result;
    if (target.comm && target.comm->policy.own_calls_only)
        lampo_creation_end(target.comm, false);
    lampo_target_close(&target);
    return ncclSuccess;
}
