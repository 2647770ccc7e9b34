/* Copies and fills, with CUDA's rules on when they wait for the stream. */
#include "driver/memory.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

struct transfer {
    struct sim_work work;
    char *to;
    const char *from;
    size_t bytes;
    size_t unit; /* A fill repeats this many bytes of `staged`. */
    char staged[];
};

static bool is_device_range(const void *start, size_t bytes) {
    if (allocation_kind(start, bytes) != NOT_ALLOCATED)
        return true;
    const struct mapping *first = mapping_at(start);
    SIM_REQUIRE(!first || first->memory->gpu >= 0, "a copy or fill touches a multicast address");
    return first && mapping_at((const char *)start + bytes - 1);
}

static enum sim_progress step_copy(struct sim_work *work, void **run, enum sim_nudge nudge) {
    (void)run, (void)nudge;
    const struct transfer *copy = (struct transfer *)work;
    memmove(copy->to, copy->from, copy->bytes);
    return SIM_DONE;
}

static enum sim_progress step_fill(struct sim_work *work, void **run, enum sim_nudge nudge) {
    (void)run, (void)nudge;
    enum { PAGE = 4096, BLOCK = 16 << 10, MADVISE_POPULATE_WRITE = 23 };
    const struct transfer *fill = (struct transfer *)work;
    /* One call is much quicker than a fault for each page of a new workspace. */
    const size_t before = (uintptr_t)fill->to % PAGE;
    if (fill->bytes > BLOCK)
        madvise(fill->to - before, before + fill->bytes, MADVISE_POPULATE_WRITE);
    memcpy(fill->to, fill->staged, fill->unit);
    for (size_t done = fill->unit, more = 0; done < fill->bytes; done += more) {
        more = MIN(MIN(done, BLOCK), fill->bytes - done);
        memcpy(fill->to + done, fill->to, more);
    }
    return SIM_DONE;
}

static CUresult fill(CUdeviceptr to, const void *value, size_t unit, size_t count,
                     CUstream stream) {
    if (count == 0)
        return CUDA_SUCCESS;
    if (to % unit || !is_device_range(host_address(to), unit * count))
        return CUDA_ERROR_INVALID_VALUE;
    struct transfer *transfer = sim_new(sizeof *transfer + unit);
    *transfer = (struct transfer){{.step = step_fill, .type = CU_GRAPH_NODE_TYPE_MEMSET},
                                  .to = host_address(to),
                                  .bytes = unit * count,
                                  .unit = unit};
    memcpy(transfer->staged, value, unit);
    return stream_launch(stream, &transfer->work);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
    ENTER();
    return fill(to, &value, sizeof value, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
    ENTER();
    return fill(to, &value, sizeof value, count, stream);
}

enum direction { TO_DEVICE = 1, FROM_DEVICE = 2, WITHIN_DEVICE = 3 };

/* Outside a capture, pageable memory is read before the call returns, and written before it
 * returns. So a synchronous copy to the device may return before its data has arrived. */
static CUresult copy(void *to, const void *from, size_t bytes, enum direction direction,
                     CUstream stream) {
    if (bytes == 0)
        return CUDA_SUCCESS;
    const bool pageable_target = !is_device_range(to, bytes);
    const bool pageable_source = !is_device_range(from, bytes);
    if ((direction & TO_DEVICE && pageable_target) || (direction & FROM_DEVICE && pageable_source))
        return CUDA_ERROR_INVALID_VALUE;
    CUstream resolved = stream;
    TRY(stream_resolve(&resolved));
    const bool eager = !resolved->capture;
    const size_t staged = eager && pageable_source ? bytes : 0;
    struct transfer *transfer = sim_new(sizeof *transfer + staged);
    *transfer = (struct transfer){{.step = step_copy, .type = CU_GRAPH_NODE_TYPE_MEMCPY},
                                  .to = to,
                                  .from = staged ? transfer->staged : from,
                                  .bytes = bytes};
    memcpy(transfer->staged, from, staged);
    TRY(stream_launch(stream, &transfer->work));
    if (eager && pageable_target)
        op_wait(resolved->tail);
    return CUDA_SUCCESS;
}

static CUresult copy_now(void *to, const void *from, size_t bytes, enum direction direction) {
    TRY(capture_check_unsafe_call());
    const bool pinned = allocation_kind(to, bytes) == HOST_ALLOCATION ||
                        allocation_kind(from, bytes) == HOST_ALLOCATION;
    if (direction == TO_DEVICE)
        TRY(stream_wait(CU_STREAM_LEGACY));
    TRY(copy(to, from, bytes, direction, CU_STREAM_LEGACY));
    return pinned ? stream_wait(CU_STREAM_LEGACY) : CUDA_SUCCESS;
}

#define SAME(pointer) (pointer)
#define DEFINE_COPIES(now, async, To, to_pointer, From, from_pointer, direction)   \
    CUresult now(To to, From from, size_t bytes) {                                 \
        ENTER();                                                                   \
        return copy_now(to_pointer(to), from_pointer(from), bytes, direction);     \
    }                                                                              \
    CUresult async(To to, From from, size_t bytes, CUstream stream) {              \
        ENTER();                                                                   \
        return copy(to_pointer(to), from_pointer(from), bytes, direction, stream); \
    }
DEFINE_COPIES(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, CUdeviceptr, host_address, const void *, SAME,
              TO_DEVICE)
DEFINE_COPIES(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, void *, SAME, CUdeviceptr, host_address,
              FROM_DEVICE)
DEFINE_COPIES(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, CUdeviceptr, host_address, CUdeviceptr,
              host_address, WITHIN_DEVICE)
