/* Devices and their primary contexts. */
#include "driver/driver.h"

#include <stdio.h>
#include <string.h>

enum { CONTEXT_STACK = 32 };

static struct CUctx_st contexts[SIM_MAX_GPUS];
static _Thread_local CUcontext stack[CONTEXT_STACK];
static _Thread_local int depth;

CUresult cuInit(unsigned flags) {
    static bool started;
    ENTER_IF(false);
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (sim_machine()->devices == 0)
        return CUDA_ERROR_NO_DEVICE;
    if (!started)
        engine_start();
    started = true;
    driver_set_initialised();
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    ENTER_IF(false);
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

// clang-format off
#define ERRORS(X) \
    X(INVALID_VALUE) X(OUT_OF_MEMORY) X(NOT_INITIALIZED) X(DEINITIALIZED) X(NO_DEVICE) \
    X(INVALID_DEVICE) X(INVALID_IMAGE) X(INVALID_CONTEXT) X(NO_BINARY_FOR_GPU) \
    X(PEER_ACCESS_UNSUPPORTED) X(OPERATING_SYSTEM) X(INVALID_HANDLE) X(ILLEGAL_STATE) \
    X(NOT_FOUND) X(NOT_READY) X(ILLEGAL_ADDRESS) X(CONTEXT_IS_DESTROYED) X(LAUNCH_FAILED) \
    X(NOT_PERMITTED) X(NOT_SUPPORTED) X(SYSTEM_NOT_READY) X(STREAM_CAPTURE_UNSUPPORTED) \
    X(STREAM_CAPTURE_INVALIDATED) X(STREAM_CAPTURE_MERGE) X(STREAM_CAPTURE_UNMATCHED) \
    X(STREAM_CAPTURE_UNJOINED) X(STREAM_CAPTURE_ISOLATION) X(STREAM_CAPTURE_IMPLICIT) \
    X(CAPTURED_EVENT) X(STREAM_CAPTURE_WRONG_THREAD) X(UNKNOWN)
// clang-format on

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(code) [CUDA_ERROR_##code] = ("CUDA_ERROR_" #code),
    static const char *const names[] = {"CUDA_SUCCESS", ERRORS(NAME)};
    *name = error <= CUDA_ERROR_UNKNOWN ? names[error] : NULL;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult check_device(CUdevice device) {
    return device >= 0 && device < sim_machine()->devices ? CUDA_SUCCESS
                                                          : CUDA_ERROR_INVALID_DEVICE;
}

#define ENTER_DEVICE(device)   \
    ENTER();                   \
    TRY(check_device(device)); \
    const int gpu = sim_machine()->gpu_of_device[device]

CUresult cuDeviceGetCount(int *count) {
    ENTER();
    *count = sim_machine()->devices;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER();
    *device = ordinal;
    return check_device(ordinal);
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
    ENTER_DEVICE(device);
    snprintf(name, room, "Lampo simulator%s", sm_count(gpu) == sm_count(0) ? "" : " (other)");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    ENTER_DEVICE(device);
    memset(uuid, 0x51, sizeof *uuid);
    uuid->bytes[3] = (char)gpu;
    return CUDA_SUCCESS;
}

static int attribute_value(CUdevice_attribute attribute, int gpu) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return sim_arch(gpu) / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return sim_arch(gpu) % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return sm_count(gpu);
    case CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED:
        return sim_has_multicast(gpu);
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
        return gpu + 1;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
        return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
        return 2048;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
        return 1;
    default:
        return 0;
    }
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ENTER_DEVICE(device);
    *value = attribute_value(attribute, gpu);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    static uint64_t last_id;
    ENTER_DEVICE(device);
    *context = &contexts[device];
    if (contexts[device].retains++ == 0) {
        contexts[device].device = device;
        contexts[device].gpu = gpu;
        contexts[device].id = ++last_id;
    }
    usage.context_retains++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    ENTER();
    TRY(check_device(device));
    SIM_REQUIRE(contexts[device].retains > 0, "device %d's context is released too often", device);
    contexts[device].retains--;
    usage.context_retains--;
    return CUDA_SUCCESS;
}

CUcontext current_context(void) {
    return depth ? stack[depth - 1] : NULL;
}

CUresult require_context(void) {
    if (depth == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    return current_context()->retains ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    ENTER();
    *context = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER();
    depth -= depth > 0;
    if (context)
        stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    ENTER();
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    SIM_REQUIRE(depth < CONTEXT_STACK, "contexts are pushed and never popped");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    ENTER();
    if (depth == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context)
        *context = current_context();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER();
    TRY(require_context());
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    ENTER();
    if (!context)
        TRY(require_context());
    *id = (context ? context : current_context())->id;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    ENTER();
    TRY(require_context());
    TRY(capture_check_implicit_wait(current_context(), false));
    context_wait(current_context());
    return CUDA_SUCCESS;
}
