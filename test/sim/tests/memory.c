/* Shared memory, multicast and faults: what works, and what ends the test. */
#include "kernels/abi.h"
#include "tests/support.h"

#include <stdlib.h>

enum { BYTES = 2 << 20, GPUS = 2 };

static CUstream stream;
static CUmemGenericAllocationHandle memories[GPUS];
static CUmemGenericAllocationHandle object;

static CUresult create(CUmemGenericAllocationHandle *handle, int device, size_t bytes) {
    const CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                            CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                            .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
    return cuMemCreate(handle, bytes, &properties, 0);
}

static char *map(const CUmemGenericAllocationHandle *handles, size_t count, int reader) {
    const CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, reader},
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr start = 0;
    OK(cuMemAddressReserve(&start, count * BYTES, 0, 0, 0));
    for (size_t i = 0; i < count; i++)
        OK(cuMemMap(start + i * BYTES, BYTES, 0, handles[i], 0));
    OK(cuMemSetAccess(start, count * BYTES, &access, 1));
    return (char *)start; // NOLINT(performance-no-int-to-ptr)
}

static char *create_workspaces(int reader) {
    stream = use_device(0);
    for (int device = 0; device < GPUS; device++)
        OK(create(&memories[device], device, BYTES));
    return map(memories, GPUS, reader);
}

static char *create_multicast(int bound) {
    const CUmulticastObjectProp properties = {GPUS, BYTES, 0, 0};
    OK(cuMulticastCreate(&object, &properties));
    for (int device = 0; device < GPUS; device++)
        OK(cuMulticastAddDevice(object, device));
    for (int device = 0; device < bound; device++)
        OK(cuMulticastBindMem(object, 0, memories[device], 0, BYTES, 0));
    return map(&object, 1, 0);
}

/* Returns the GPUs that the probe kernel's stores have reached. */
static int probe(char *base, char *multicast) {
    struct lampo_probe_args args = {{.base = base, .stride = BYTES, .ranks = GPUS}, multicast, 42};
    CUmodule module = NULL;
    CUfunction kernel = NULL;
    OK(cuModuleLoadData(&module, "image"));
    OK(cuModuleGetFunction(&kernel, module, "lampo_probe"));
    OK(cuLaunchKernel(kernel, 1, 1, 1, LAMPO_WARP, 1, 1, 0, stream, (void *[]){&args}, NULL));
    OK(cuStreamSynchronize(stream));
    int reached = 0;
    for (size_t gpu = 0; gpu < GPUS; gpu++)
        reached |= (((struct lampo_header *)(base + gpu * BYTES))->probe[!!multicast][0][3] == 42)
                   << gpu;
    return reached;
}

static void late_stores_have_landed_when_the_kernel_ends(void) {
    setenv("SIM_CHAOS", "100", 1);
    char *base = create_workspaces(0);
    EXPECT(probe(base, NULL) == 3);
    EXPECT(probe(base, create_multicast(GPUS)) == 3);
    EXPECT(sim_count("lampo_probe") == 2 && sim_count("multicast_cell") == 1);
}

static void a_mapping_can_swallow_stores(void) {
    setenv("SIM_SWALLOW", "peer", 1);
    EXPECT(probe(create_workspaces(0), NULL) == 1);
}

static void memory_lasts_until_it_is_released_and_unmapped(void) {
    char *base = create_workspaces(0);
    for (int device = 0; device < GPUS; device++)
        OK(cuMemRelease(memories[device]));
    EXPECT(sim_usage().device_bytes == (int64_t)GPUS * BYTES && sim_usage().handles == 0);
    OK(cuMemUnmap((uintptr_t)base, (size_t)GPUS * BYTES));
    EXPECT(sim_usage().device_bytes == 0 && sim_usage().reservations == 1);
}

static void a_fault_hits_only_its_call(void) {
    stream = use_device(0);
    sim_fail(&(struct sim_fault){"cuMemCreate", 1, .error = CUDA_ERROR_OUT_OF_MEMORY});
    OK(create(memories, 0, BYTES));
    sim_fail(&(struct sim_fault){"cuMemCreate", 2, CUDA_ERROR_OUT_OF_MEMORY, .any_caller = true});
    OK(create(memories, 0, BYTES));
    EXPECT(!sim_failed_call());
    EXPECT(create(memories, 0, BYTES) == CUDA_ERROR_OUT_OF_MEMORY && sim_failed_call());
    OK(create(memories, 0, BYTES));
}

static void visible_devices_take_ordinals_and_uuids(void) {
    setenv("CUDA_VISIBLE_DEVICES", "GPU-51515105-5151,2,x,3", 1);
    int count = 0;
    CUuuid uuid;
    OK(cuInit(0));
    EXPECT(cuDeviceGetCount(&count) == 0 && count == 2);
    EXPECT(cuDeviceGetUuid_v2(&uuid, 0) == 0 && uuid.bytes[3] == 5);
}

static void size_off_the_granularity(void) {
    use_device(0);
    create(memories, 0, BYTES / 2);
}

static void store_without_rights(void) {
    probe(create_workspaces(1), NULL);
}

static void store_after_unmapping(void) {
    char *base = create_workspaces(0);
    OK(cuMemUnmap((uintptr_t)base + BYTES, BYTES));
    probe(base, NULL);
}

static void kernel_that_faults(void) {
    create_workspaces(0);
    probe((char *)BYTES, NULL); // NOLINT(performance-no-int-to-ptr)
}

static void misaligned_store(void) {
    probe(create_workspaces(0) + 8, NULL);
}

static void plain_store_to_a_multicast_address(void) {
    create_workspaces(0);
    probe(create_multicast(GPUS), NULL);
}

static void multicast_before_all_have_bound(void) {
    char *base = create_workspaces(0);
    probe(base, create_multicast(1));
}

static void device_added_twice(void) {
    create_workspaces(0);
    create_multicast(0);
    cuMulticastAddDevice(object, 0);
}

int main(void) {
    static const struct scenario scenarios[] = {
        PASSES(late_stores_have_landed_when_the_kernel_ends),
        PASSES(a_mapping_can_swallow_stores),
        PASSES(memory_lasts_until_it_is_released_and_unmapped),
        PASSES(a_fault_hits_only_its_call),
        PASSES(visible_devices_take_ordinals_and_uuids),
        BREAKS(size_off_the_granularity, "bad size"),
        BREAKS(store_without_rights, "has no right"),
        BREAKS(store_after_unmapping, "not mapped"),
        BREAKS(kernel_that_faults, "has faulted"),
        BREAKS(misaligned_store, "misaligned"),
        BREAKS(plain_store_to_a_multicast_address, "multicast stores, and only they"),
        BREAKS(multicast_before_all_have_bound, "has not bound"),
        BREAKS(device_added_twice, "GPU 0 twice"),
    };
    return RUN_SCENARIOS(scenarios);
}
