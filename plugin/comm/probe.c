#include "comm/probe.h"

#include <stddef.h>
#include <unistd.h>

/* Every writer's kernel has ended before the first look, so even one pause is generous. */
enum { PAUSE_US = 10000, PAUSES = 20, CELL_WORDS = LAMPO_CELL_BYTES / sizeof(uint32_t) };

struct marks {
    uint32_t from[LAMPO_MAX_RANKS][CELL_WORDS];
};

static uint32_t mark_of(int rank) {
    return 0x50524F00U + rank;
}

bool lampo_probe_write(const struct lampo_resources *resources, struct lampo_outcome *outcome) {
    struct lampo_probe_args args = {resources->peers, resources->multicast,
                                    mark_of(resources->peers.rank)};
    struct lampo_grid one_warp = {.blocks = 1, .width = LAMPO_WARP};
    CUresult launched = lampo_gpu_launch(resources->gpu, LAMPO_KERNEL_probe, one_warp, &args,
                                         resources->side_stream);
    return lampo_outcome_check(outcome, "cuLaunchKernelEx", launched) &&
           LAMPO_CU_CHECK(outcome, StreamSynchronize, resources->side_stream);
}

static bool read_marks(const struct lampo_resources *resources, struct marks *marks,
                       struct lampo_outcome *outcome) {
    CUdeviceptr address = (uintptr_t)resources->peers.own + offsetof(struct lampo_header, probe) +
                          (resources->multicast ? sizeof *marks : 0);
    return LAMPO_CU_CHECK(outcome, MemcpyDtoHAsync, marks, address, sizeof *marks,
                          resources->side_stream) &&
           LAMPO_CU_CHECK(outcome, StreamSynchronize, resources->side_stream);
}

/* The first rank whose mark is missing, or -1. */
static int first_missing(const struct marks *marks, int ranks) {
    for (int rank = 0; rank < ranks; rank++)
        for (int word = 0; word < CELL_WORDS; word++)
            if (marks->from[rank][word] != mark_of(rank))
                return rank;
    return -1;
}

bool lampo_probe_check(const struct lampo_resources *resources, struct lampo_outcome *outcome) {
    struct marks marks;
    for (int pauses = 0; read_marks(resources, &marks, outcome); pauses++) {
        int missing = first_missing(&marks, resources->peers.ranks);
        if (missing < 0)
            return true;
        if (pauses == PAUSES)
            return lampo_outcome_worsen(
                outcome, LAMPO_FAILED, "rank %d: a %s store from rank %d never arrived",
                outcome->rank, resources->multicast ? "multicast" : "peer", missing);
        usleep(PAUSE_US);
    }
    return false;
}
