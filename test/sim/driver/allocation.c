/* Plain, pinned and stream-ordered allocations. They come from malloc, so that AddressSanitizer
 * sees an overrun. */
#include "driver/memory.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { ALIGNMENT = 256, JUNK_BYTES = 1 << 20 };
#define GPU_BYTES ((size_t)80 << 30)

struct allocation {
    char *start;
    size_t bytes;
    enum allocation_kind kind;
    int references; /* The program's, and those of work that allocates or frees it. */
    bool freed;
};

/* Stream-ordered memory holds junk outside its lifetime, in each launch of a graph too. */
struct lifetime_edge {
    struct sim_work work;
    struct allocation *allocation;
};

static void *allocations;

static int compare(const void *left, const void *right) {
    const struct allocation *a = left;
    const struct allocation *b = right;
    if ((uintptr_t)a->start + a->bytes <= (uintptr_t)b->start)
        return -1;
    return (uintptr_t)b->start + b->bytes <= (uintptr_t)a->start;
}

static struct allocation *find(const void *address) {
    const struct allocation key = {.start = (char *)address, .bytes = 1};
    struct allocation **found = tfind(&key, &allocations, compare);
    return found ? *found : NULL;
}

enum allocation_kind allocation_kind(const void *start, size_t bytes) {
    const struct allocation *allocation = find(start);
    if (!allocation || bytes > allocation->bytes - ((const char *)start - allocation->start))
        return NOT_ALLOCATED;
    return allocation->kind;
}

static void account(const struct allocation *allocation, int64_t sign) {
    if (allocation->kind == HOST_ALLOCATION) {
        usage.host_allocations += sign;
        return;
    }
    usage.allocations += sign;
    usage.device_bytes += sign * (int64_t)allocation->bytes;
}

static void fill_with_junk(const struct allocation *allocation) {
    memset(allocation->start, JUNK, MIN(allocation->bytes, JUNK_BYTES));
}

static CUresult allocate(void **start, size_t bytes, enum allocation_kind kind) {
    if (bytes == 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (bytes > GPU_BYTES || posix_memalign(start, ALIGNMENT, bytes) != 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct allocation *allocation = sim_new(sizeof *allocation);
    *allocation = (struct allocation){*start, bytes, kind, .references = 1};
    tsearch(allocation, &allocations, compare);
    fill_with_junk(allocation);
    account(allocation, 1);
    return CUDA_SUCCESS;
}

static void drop(struct allocation *allocation) {
    if (--allocation->references > 0)
        return;
    tdelete(allocation, &allocations, compare);
    account(allocation, -1);
    free(allocation->start);
    free(allocation);
}

static struct allocation *find_to_free(const void *start, enum allocation_kind kind) {
    struct allocation *allocation = find(start);
    SIM_REQUIRE(allocation && allocation->start == start && allocation->kind == kind &&
                    !allocation->freed,
                "%p is freed, but is not allocated", start);
    return allocation;
}

static CUresult allocate_now(void **start, size_t bytes, enum allocation_kind kind) {
    TRY(require_context());
    TRY(capture_check_unsafe_call());
    return allocate(start, bytes, kind);
}

/* As on CUDA, this waits for all of the context's work. */
static CUresult free_now(void *start, enum allocation_kind kind) {
    TRY(require_context());
    TRY(capture_check_unsafe_call());
    if (!start)
        return CUDA_SUCCESS;
    struct allocation *allocation = find_to_free(start, kind);
    allocation->freed = true;
    context_wait(current_context());
    drop(allocation);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
    ENTER();
    void *start = NULL;
    TRY(allocate_now(&start, bytes, DEVICE_ALLOCATION));
    *address = (uintptr_t)start;
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    ENTER();
    return free_now(host_address(address), DEVICE_ALLOCATION);
}

CUresult cuMemHostAlloc(void **start, size_t bytes, unsigned flags) {
    (void)flags;
    ENTER();
    return allocate_now(start, bytes, HOST_ALLOCATION);
}

CUresult cuMemFreeHost(void *start) {
    ENTER();
    return free_now(start, HOST_ALLOCATION);
}

static enum sim_progress cross_edge(struct sim_work *work, void **run, enum sim_nudge nudge) {
    (void)run, (void)nudge;
    fill_with_junk(((struct lifetime_edge *)work)->allocation);
    return SIM_DONE;
}

static void release_edge(struct sim_work *work) {
    drop(((struct lifetime_edge *)work)->allocation);
}

static CUresult launch_edge(CUstream stream, struct allocation *allocation, CUgraphNodeType type) {
    struct lifetime_edge *edge = sim_new(sizeof *edge);
    *edge = (struct lifetime_edge){{.step = cross_edge, .release = release_edge, .type = type},
                                   allocation};
    allocation->references++;
    return stream_launch(stream, &edge->work);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream) {
    ENTER();
    void *start = NULL;
    TRY(allocate(&start, bytes, DEVICE_ALLOCATION));
    CUresult result = launch_edge(stream, find(start), CU_GRAPH_NODE_TYPE_MEM_ALLOC);
    if (result)
        drop(find(start));
    else
        *address = (uintptr_t)start;
    return result;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    ENTER();
    struct allocation *allocation = find_to_free(host_address(address), DEVICE_ALLOCATION);
    TRY(launch_edge(stream, allocation, CU_GRAPH_NODE_TYPE_MEM_FREE));
    allocation->freed = true;
    drop(allocation);
    return CUDA_SUCCESS;
}
