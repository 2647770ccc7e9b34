/* From served calls to kernel launches. The communicator's context must be current. */
#ifndef LAMPO_COMM_LAUNCH_H
#define LAMPO_COMM_LAUNCH_H

#include "comm/setup.h"
#include "platform/list.h"
#include "platform/stats.h"
#include "route/grid.h"
#include "route/list.h"

struct lampo_launcher {
    const struct lampo_resources *resources;
    CUstream stream;
    struct lampo_tally *tally; /* Counts the launches. */
    /* Work that takes several launches gets one at a time. This says where the next begins: it is
     * 0 before the first, and again after the last. */
    uint64_t *progress;
};

static inline CUresult lampo_launch(const struct lampo_launcher *launcher, enum lampo_kernel kernel,
                                    struct lampo_grid grid, void *args) {
    lampo_tally_add(&launcher->tally->launches, 1);
    return lampo_gpu_launch(launcher->resources->gpu, kernel, grid, args, launcher->stream);
}

/* Any served call that is not sends and receives. */
CUresult lampo_launch_collective(const struct lampo_launcher *launcher,
                                 const struct lampo_call *call, lampoPath_t path);

CUresult lampo_launch_list(const struct lampo_launcher *launcher,
                           const struct lampo_call_list *list);

struct lampo_extent {
    char *data;
    uint32_t bytes;
};

/* Messages that are not empty, in issue order for each direction and peer. */
struct lampo_queues {
    LAMPO_LIST(struct lampo_extent) of[2][LAMPO_MAX_RANKS];
};

/* The rank's sends to itself and its receives from itself must be equal in number. */
CUresult lampo_launch_messages(const struct lampo_launcher *launcher,
                               const struct lampo_queues *queues);

CUresult lampo_launch_strided(const struct lampo_launcher *launcher,
                              const struct lampo_strided_shape *shape);

#endif
