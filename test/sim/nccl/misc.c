/* The version, error texts, memory and registration. */
#include "nccl/comm.h"

NCCL_API(GetVersion)(int *version) {
    COUNT_CALL();
    if (!version)
        return ncclInvalidArgument;
    *version = sim_machine()->nccl_version;
    return ncclSuccess;
}

NCCL_EXPORT(GetErrorString)
const char *pncclGetErrorString(ncclResult_t result) {
    static const char *const texts[ncclNumResults] = {
        "no error",       "unhandled cuda error",  "unhandled system error",
        "internal error", "invalid argument",      "invalid usage",
        "remote error",   "operation in progress", "timeout"};
    return (unsigned)result < ncclNumResults && texts[result] ? texts[result] : "unknown result";
}

NCCL_API(MemAlloc)(void **start, size_t bytes) {
    COUNT_CALL();
    if (!start)
        return ncclInvalidArgument;
    return cuMemAlloc((CUdeviceptr *)start, bytes) ? ncclUnhandledCudaError : ncclSuccess;
}

NCCL_API(MemFree)(void *start) {
    COUNT_CALL();
    return cuMemFree((uintptr_t)start) ? ncclUnhandledCudaError : ncclSuccess;
}

/* Registration only speeds the real library up, so here a buffer is its own handle. */
NCCL_API(CommWindowRegister)
(ncclComm_t comm, void *buffer, size_t bytes, ncclWindow_t *window, int flags) {
    (void)flags;
    COUNT_CALL();
    NCCL_TRY(comm_check_ready(comm));
    if (!buffer || !bytes || !window)
        return ncclInvalidArgument;
    *window = buffer;
    return ncclSuccess;
}

NCCL_API(CommWindowDeregister)(ncclComm_t comm, ncclWindow_t window) {
    (void)window;
    COUNT_CALL();
    return comm_check(comm);
}
