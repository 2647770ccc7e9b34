#include "comm/workspace.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>

static _Atomic uint64_t bytes_in_process;

static CUmemAllocationProp allocation_on(CUdevice device) {
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .requestedHandleTypes = LAMPO_HANDLE_TYPE,
                                 .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
}

bool lampo_workspace_granularity(CUdevice device, size_t *granularity,
                                 struct lampo_outcome *outcome) {
    CUmemAllocationProp allocation = allocation_on(device);
    return LAMPO_CU_CHECK(outcome, MemGetAllocationGranularity, granularity, &allocation,
                          CU_MEM_ALLOC_GRANULARITY_MINIMUM);
}

static bool count_against_cap(struct lampo_workspace *workspace, uint64_t cap,
                              struct lampo_outcome *outcome) {
    uint64_t bytes = workspace->mapping.part_bytes;
    uint64_t held = bytes_in_process;
    do {
        if (held + bytes > cap)
            return lampo_outcome_worsen(outcome, LAMPO_STAND_ASIDE,
                                        "rank %d: its process holds %" PRIu64
                                        " bytes of workspace, and %" PRIu64
                                        " more would pass LAMPO_MAX_WORKSPACE_BYTES",
                                        outcome->rank, held, bytes);
    } while (!atomic_compare_exchange_weak(&bytes_in_process, &held, held + bytes));
    workspace->counted_bytes = bytes;
    return true;
}

bool lampo_workspace_create(struct lampo_workspace *workspace, uint64_t cap, int *descriptor,
                            struct lampo_outcome *outcome) {
    struct lampo_mapping *mapping = &workspace->mapping;
    struct lampo_memory *ours = &mapping->parts[outcome->rank];
    CUmemAllocationProp allocation = allocation_on(mapping->device);
    ours->held =
        count_against_cap(workspace, cap, outcome) &&
        LAMPO_CU_CHECK(outcome, MemCreate, &ours->handle, mapping->part_bytes, &allocation, 0);
    return ours->held && lampo_memory_export(ours, descriptor, outcome);
}

bool lampo_workspace_map(struct lampo_workspace *workspace, const int *descriptors,
                         struct lampo_outcome *outcome) {
    struct lampo_mapping *mapping = &workspace->mapping;
    for (int peer = 0; peer < mapping->count; peer++)
        if (peer != outcome->rank &&
            !lampo_memory_import(&mapping->parts[peer], descriptors[peer], outcome))
            return false;
    return lampo_mapping_map(mapping, outcome);
}

static bool copy_rotas(CUdeviceptr to, const struct lampo_layout *layout, CUstream stream,
                       struct lampo_outcome *outcome) {
    size_t bytes = lampo_rota_count(layout) * sizeof(struct lampo_rota);
    if (bytes == 0)
        return true;
    struct lampo_rota *rotas = malloc(bytes);
    if (!rotas)
        return lampo_outcome_worsen(outcome, LAMPO_FAILED, "rank %d: out of memory", outcome->rank);
    lampo_layout_rotas(layout, rotas);
    /* A copy from pageable memory has read its source by the time it returns. */
    bool copied = LAMPO_CU_CHECK(outcome, MemcpyHtoDAsync, to, rotas, bytes, stream);
    free(rotas);
    return copied;
}

bool lampo_workspace_fill(const struct lampo_workspace *workspace,
                          const struct lampo_layout *layout, const struct lampo_control *control,
                          CUstream stream, struct lampo_outcome *outcome) {
    const struct lampo_mapping *mapping = &workspace->mapping;
    const struct {
        size_t end;
        uint32_t word;
    } regions[] = {{offsetof(struct lampo_header, counters), 0},
                   {offsetof(struct lampo_header, squares), UINT32_MAX},
                   {layout->marks, LAMPO_EMPTY_WORD},
                   {lampo_round_up(layout->bytes, sizeof(uint32_t)), 0}};
    CUdeviceptr ours = mapping->base + outcome->rank * mapping->part_bytes;
    size_t start = 0;
    for (size_t region = 0; region < sizeof regions / sizeof *regions; region++) {
        size_t words = (regions[region].end - start) / sizeof(uint32_t);
        if (words > 0 && !LAMPO_CU_CHECK(outcome, MemsetD32Async, ours + start,
                                         regions[region].word, words, stream))
            return false;
        start = regions[region].end;
    }
    return LAMPO_CU_CHECK(outcome, MemcpyHtoDAsync, ours, control, sizeof *control, stream) &&
           copy_rotas(ours + sizeof(struct lampo_header), layout, stream, outcome) &&
           LAMPO_CU_CHECK(outcome, StreamSynchronize, stream);
}

void lampo_workspace_free(struct lampo_workspace *workspace) {
    lampo_mapping_free(&workspace->mapping);
    bytes_in_process -= workspace->counted_bytes;
    workspace->counted_bytes = 0;
}
