#include "comm/announced.h"

#include "comm/creation.h"
#include "comm/registry.h"

#include <limits.h>
#include <sys/param.h>

/* What the hooks are creating at this moment, one of which an announcement may be about. */
struct hooked_creations {
    int device;
    bool has_child;
    struct lampo_config config;
};

static void note_creation(struct lampo_comm *comm, void *context) {
    struct hooked_creations *creations = context;
    const struct lampo_creation *creation = &comm->creation;
    if (creation->stage == LAMPO_SETTLED)
        return;
    creations->has_child |= creation->is_child && creation->parent_device == creations->device;
    creations->config.max_ctas = MIN(creations->config.max_ctas, comm->config.max_ctas);
}

static uintptr_t same_inside(const struct lampo_comm *comm, const void *inside) {
    return comm->creation.inside == inside ? 0 : UINTPTR_MAX;
}

void lampo_announced_withdraw(const void *inside) {
    struct lampo_comm *comm = lampo_registry_best(same_inside, inside);
    if (!comm)
        return;
    lampo_creation_end(comm, false);
    lampo_comm_release(comm);
}

void lampo_announced_add(const struct lampo_nccl *nccl, const void *inside, uint64_t hash, int rank,
                         int ranks) {
    /* A failed creation is never withdrawn. */
    lampo_announced_withdraw(inside);
    struct hooked_creations hooked = {.config.max_ctas = INT_MAX};
    if (!lampo_driver_open() || lampo_cu.CtxGetDevice(&hooked.device) != CUDA_SUCCESS)
        return;
    lampo_registry_visit(note_creation, &hooked);
    /* All ranks hook a child's creation, and NCCL's hash does not tell two shrinks apart. */
    if (hooked.has_child)
        return;
    uint64_t id[] = {hash, ranks};
    struct lampo_comm *comm =
        lampo_creation_begin(nccl, lampo_lineage_root(id, sizeof id), ranks, hooked.config);
    if (!comm)
        return;
    comm->rank = rank;
    comm->ranks = ranks;
    comm->device = hooked.device;
    comm->creation.inside = inside;
    comm->creation.stage = LAMPO_SETTLED;
    lampo_creation_read_settings(comm);
    lampo_creation_start(comm, ncclSuccess);
    lampo_registry_add(comm);
    lampo_comm_release(comm);
}

/* `inside` points into NCCL's structure, and structures do not overlap: a handle's own announcement
 * is the first at or above it. */
static uintptr_t distance_above(const struct lampo_comm *comm, const void *handle) {
    uintptr_t inside = (uintptr_t)comm->creation.inside;
    return inside >= (uintptr_t)handle ? inside - (uintptr_t)handle : UINTPTR_MAX;
}

static struct lampo_comm *unmatched_announcement(ncclComm_t handle) {
    struct lampo_comm *comm = handle ? lampo_registry_best(distance_above, handle) : NULL;
    if (comm && comm->handle) {
        lampo_comm_release(comm);
        return NULL;
    }
    return comm;
}

static bool describes(const struct lampo_comm *comm, int rank, int ranks, int device) {
    return comm->rank == rank && comm->ranks == ranks && comm->device == device;
}

struct lampo_comm *lampo_announced_claim(const struct lampo_comm *hooked) {
    struct lampo_comm *comm = unmatched_announcement(hooked->handle);
    if (!comm)
        return NULL;
    bool claimed =
        describes(comm, hooked->rank, hooked->ranks, hooked->device) && lampo_registry_remove(comm);
    lampo_comm_release(comm);
    return claimed ? comm : NULL;
}

static struct lampo_comm *adopt(const struct lampo_nccl *nccl, ncclComm_t handle) {
    struct lampo_comm *comm = unmatched_announcement(handle);
    int rank = 0;
    int ranks = 0;
    int device = 0;
    if (!comm)
        return NULL;
    if (!lampo_creation_query(nccl, handle, &rank, &ranks, &device) ||
        !describes(comm, rank, ranks, device)) {
        lampo_comm_release(comm);
        return NULL;
    }
    comm->handle = handle;
    lampo_creation_all_entered(comm);
    return comm;
}

struct lampo_comm *lampo_comm_settle(struct lampo_comm *comm) {
    /* A call that comes before NCCL has finished creating is NCCL's to reject. */
    if (comm->creation.stage != LAMPO_SETTLED)
        lampo_creation_poll_all();
    if (comm->creation.stage != LAMPO_SETTLED) {
        lampo_comm_release(comm);
        return NULL;
    }
    lampo_comm_await_setup(comm);
    return comm;
}

struct lampo_comm *lampo_comm_acquire(const struct lampo_nccl *nccl, ncclComm_t handle) {
    struct lampo_comm *comm = lampo_registry_find(handle);
    if (!comm)
        comm = adopt(nccl, handle);
    return comm ? lampo_comm_settle(comm) : NULL;
}
