/* How tests steer and question the simulator.
 *
 * Variables are read once in each process, at its first driver, NVML or NCCL call. A process that
 * has made one cannot fork ranks, as on CUDA. The first value shown is the default.
 *
 * The machine (give every rank the same):
 *   SIM_GPUS=8               0 to 16. CUDA_VISIBLE_DEVICES takes ordinals and UUIDs; GPU 10 is
 *                            GPU-5151510a-5151-5151-5151-515151515151.
 *   SIM_TOPOLOGY=nvswitch    All pairs joined by NVLink, with multicast.
 *               =mesh        All pairs joined by NVLink, no multicast.
 *               =pairs       NVLink joins 0-1, 2-3, …; PCIe joins the rest.
 *               =pcie        Peer access over PCIe alone. PCIe splits 128-byte lines.
 *               =mig         MIG slices, named MIG-…: no peer access, and NVML denies questions
 *                            about links.
 *   SIM_ARCH=90              Compute capability. Multicast needs 90.
 *   SIM_MIXED=0              1: odd GPUs are another model, with sm_80 and one more SM.
 *   SIM_SMS=4                SMs of a GPU. Each holds 2048 threads of a process at a time.
 *   SIM_NVML=present         missing: nvmlInit fails. denied: questions about devices fail.
 *   SIM_SPLIT_LINES=0        1: NVLink splits 128-byte lines too.
 *   SIM_MULTICAST_OBJECTS=128  How many a process can have bound. NCCL needs one for each
 *                            communicator of more than two GPUs unless NCCL_NVLS_ENABLE=0.
 *   SIM_NCCL_VERSION=23203   What ncclGetVersion reports. Below 22803 no profiler is looked for in
 *                            the net plugin.
 *   CUDA_DEVICE_MAX_CONNECTIONS=1  Work in a context starts in the order of issue.
 *
 * The schedule:
 *   SIM_SEED=1               Any number. Printed when a rule is broken.
 *   SIM_CHAOS=25             The percentage of launches that are stalled and whose stores arrive
 *                            late, torn and out of order.
 *
 * Faults (set them in the one process that should suffer):
 *   SIM_SWALLOW=none         peer: stores to another GPU vanish. multicast: multicast stores do.
 *   SIM_FAIL=CALL:NTH[:HOW]  As sim_fail. CALL may be "any"; HOW is an error number or "die".
 *
 * Breaking a rule of CUDA or NCCL that would be undefined behaviour prints a line that starts with
 * "simulator:" and aborts. */
#ifndef LAMPO_TEST_SIM_H
#define LAMPO_TEST_SIM_H

#include <stdbool.h>
#include <stdint.h>

/* The functions below live in libcuda.so.1. A program that also runs on a GPU reaches them through
 * this (and <dlfcn.h>), which gives NULL on the real driver. */
#define SIM_FIND(function) ((__typeof__(function) *)dlsym(RTLD_DEFAULT, #function))

/* Only calls made from liblampo.so are counted, unless `any_caller` is set. */
struct sim_fault {
    const char *call; /* Such as "cuMemCreate" or "nvmlInit", without _v2. NULL counts all calls. */
    int nth;          /* The first is 1. */
    int error;        /* 0 gives CUDA_ERROR_UNKNOWN or NVML_ERROR_UNKNOWN, which are both 999. */
    bool die;         /* The process is killed at that call instead. */
    bool any_caller;  /* Count the program's own calls too. NCCL's never count. */
};

/* Arms this process's one fault and starts counting from zero. NULL disarms it. */
void sim_fail(const struct sim_fault *fault);

/* The name of the call that the fault last armed has hit, or NULL: a sweep has passed the end. */
const char *sim_failed_call(void);

/* What this process holds now, NCCL's and the program's own included. */
struct sim_usage {
    int64_t device_bytes; /* From cuMemAlloc, cuMemAllocAsync and cuMemCreate. */
    int64_t allocations;  /* From cuMemAlloc and cuMemAllocAsync. */
    int64_t host_allocations;
    int64_t handles; /* Of memory and of multicast objects, created or imported. */
    int64_t reservations;
    int64_t mappings;
    int64_t multicast_objects; /* With memory bound, not counting NCCL's. */
    int64_t streams;
    int64_t events;
    int64_t graphs; /* Executable ones too. */
    int64_t user_objects;
    int64_t modules;
    int64_t context_retains;
};

struct sim_usage sim_usage(void);

/* How often, in this process, things whose name starts with `prefix` have happened:
 *   "lampo_all_reduce_oneshot"  kernels launched, by a call or by a graph
 *   "ncclAllReduce"             calls that reached NCCL
 *   "cuEventRecord", "nvml"     calls to the driver and NVML, from anyone
 *   "multicast_cell"            multicast stores */
uint64_t sim_count(const char *prefix);

#endif
