#include "entry/api.h"

#include "comm/announced.h"
#include "comm/forward.h"
#include "comm/registry.h"
#include "entry/group.h"
#include "entry/hooks.h"
#include "platform/context.h"
#include "platform/log.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char last_error[LAMPO_REASON_BYTES];

const char *lampoGetLastError(void) {
    return last_error;
}

ncclResult_t lampo_api_fail(ncclResult_t error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_error, sizeof last_error, format, arguments);
    va_end(arguments);
    lampo_log(LAMPO_LOG_WARN, -1, "%s", last_error);
    return error;
}

ncclResult_t lampo_api_cuda(CUresult result) {
    if (result == CUDA_SUCCESS)
        return ncclSuccess;
    return lampo_api_fail(ncclUnhandledCudaError, "a CUDA call failed with %s",
                          lampo_driver_error(result));
}

static ncclResult_t from_nccl(ncclResult_t result) {
    return result == ncclSuccess
               ? result
               : lampo_api_fail(result, "the communicator failed with NCCL error %d", result);
}

ncclResult_t lampo_target_open(struct lampo_target *target, const char *function,
                               ncclComm_t handle) {
    if (!handle)
        return lampo_api_fail(ncclInvalidArgument, "%s: the communicator is NULL", function);
    struct lampo_comm *found = lampo_registry_find(handle);
    const struct lampo_nccl *nccl = found ? found->nccl : lampo_nccl_linked();
    if (!nccl)
        return lampo_api_fail(ncclInvalidUsage, "%s: no NCCL of version 2.19 or newer is loaded",
                              function);
    *target = (struct lampo_target){
        nccl, handle, found ? lampo_comm_settle(found) : lampo_comm_acquire(nccl, handle)};
    if (found && !target->comm)
        return lampo_api_fail(ncclInvalidArgument,
                              "%s: NCCL has not finished creating the communicator", function);
    return ncclSuccess;
}

ncclResult_t lampo_target_open_collective(struct lampo_target *target, const char *function,
                                          ncclComm_t handle) {
    if (!lampo_driver_open())
        return lampo_api_fail(ncclSystemError, "%s: there is no driver for CUDA 12.1 or newer",
                              function);
    ncclResult_t result = lampo_target_open(target, function, handle);
    if (result != ncclSuccess || !lampo_group_is_open(target->nccl))
        return result;
    lampo_target_close(target);
    return lampo_api_fail(ncclInvalidUsage, "%s cannot be called inside a group", function);
}

void lampo_target_close(struct lampo_target *target) {
    if (target->comm)
        lampo_comm_release(target->comm);
}

lampoPath_t lampo_target_path(const struct lampo_target *target, const struct lampo_call *call) {
    const struct lampo_comm *comm = target->comm;
    return lampo_comm_serves(comm) ? lampo_route_call(&comm->policy, call).path : lampoPathNccl;
}

ncclResult_t lampo_target_issue(const struct lampo_target *target, const struct lampo_call *call) {
    ncclResult_t state = lampo_group_issue(target->nccl, target->handle, call);
    while (state == ncclInProgress) {
        lampo_pause();
        ncclResult_t asked = lampo_hook_CommGetAsyncError(target->nccl, target->handle, &state);
        state = lampo_worse(asked, state);
    }
    return from_nccl(state);
}

static ncclResult_t in_context(const struct lampo_target *target, CUcontext context,
                               lampo_gpu_work *work, void *argument) {
    const struct lampo_gpu *gpu = NULL;
    bool pushed = lampo_context_enter(context);
    ncclResult_t result = lampo_api_cuda(lampo_gpu_current(&gpu));
    if (result == ncclSuccess)
        result = work(target, gpu, argument);
    lampo_context_leave(pushed);
    return result;
}

ncclResult_t lampo_target_on_gpu(const struct lampo_target *target, lampo_gpu_work *work,
                                 void *argument) {
    int ordinal = 0;
    CUdevice device = 0;
    CUcontext context = NULL;
    if (target->comm && target->comm->resources)
        return in_context(target, target->comm->resources->gpu->context, work, argument);
    ncclResult_t result =
        from_nccl(LAMPO_NCCL(target->nccl, CommCuDevice, target->handle, &ordinal));
    if (result == ncclSuccess)
        result = lampo_api_cuda(lampo_cu.DeviceGet(&device, ordinal));
    if (result == ncclSuccess)
        result = lampo_api_cuda(lampo_cu.DevicePrimaryCtxRetain(&context, device));
    if (result != ncclSuccess)
        return result;
    result = in_context(target, context, work, argument);
    lampo_cu.DevicePrimaryCtxRelease(device);
    return result;
}
