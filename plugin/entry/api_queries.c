/* The functions of lampo.h that only ask. */
#include "entry/api.h"

#include <stdio.h>

ncclResult_t lampoCommGetPath(ncclComm_t comm, lampoOp_t op, size_t count, ncclDataType_t type,
                              ncclRedOp_t reduction, lampoPath_t *path) {
    if ((unsigned)op >= lampoNumOps || !path)
        return lampo_api_fail(ncclInvalidArgument, "%s: op is unknown, or path is NULL", __func__);
    struct lampo_call call = {.op = op,
                              .count = count,
                              .type = type,
                              .reduction = op == lampoOpAllReduceRmsNorm ? ncclSum : reduction};
    struct lampo_target target;
    ncclResult_t result = lampo_target_open(&target, __func__, comm);
    if (result != ncclSuccess)
        return result;
    *path = lampo_target_path(&target, &call);
    lampo_target_close(&target);
    return ncclSuccess;
}

ncclResult_t lampoCommGetStats(ncclComm_t comm, lampoOp_t op, lampoPath_t path,
                               lampoStats_t *stats) {
    if ((unsigned)op >= lampoNumOps || (unsigned)path >= lampoNumPaths || !stats)
        return lampo_api_fail(ncclInvalidArgument, "%s: op or path is unknown, or stats is NULL",
                              __func__);
    struct lampo_target target;
    ncclResult_t result = lampo_target_open(&target, __func__, comm);
    if (result != ncclSuccess)
        return result;
    const struct lampo_tally *tally = target.comm ? &target.comm->stats.tally[op][path] : NULL;
    *stats = tally ? (lampoStats_t){tally->calls, tally->bytes} : (lampoStats_t){0};
    lampo_target_close(&target);
    return ncclSuccess;
}

ncclResult_t lampoCommGetInfo(ncclComm_t comm, lampoCommInfo_t *info) {
    if (!info)
        return lampo_api_fail(ncclInvalidArgument, "%s: info is NULL", __func__);
    struct lampo_target target;
    ncclResult_t result = lampo_target_open(&target, __func__, comm);
    if (result != ncclSuccess)
        return result;
    const struct lampo_resources *resources = target.comm ? target.comm->resources : NULL;
    bool switched_off = resources && target.comm->policy.settings.algo == LAMPO_ALGO_NCCL;
    const char *reason = target.comm ? target.comm->reason : "Lampo did not see it created";
    *info = (lampoCommInfo_t){.served = resources && !switched_off,
                              .multicast = resources && resources->multicast,
                              .workspaceBytes = resources ? resources->peers.stride : 0};
    snprintf(info->reason, sizeof info->reason, "%s", switched_off ? "LAMPO_ALGO is nccl" : reason);
    lampo_target_close(&target);
    return ncclSuccess;
}
