/* Set-up of one rank: from a place at the rendezvous to a checked workspace, or to a reason. */
#ifndef LAMPO_COMM_SETUP_H
#define LAMPO_COMM_SETUP_H

#include "comm/gpu.h"
#include "comm/rendezvous.h"
#include "platform/outcome.h"
#include "platform/settings.h"
#include "route/layout.h"

struct lampo_setup_request {
    int rank;
    int ranks;
    int device;
    const struct lampo_settings *settings;
};

/* All that a served rank holds on its GPU. */
struct lampo_resources {
    const struct lampo_gpu *gpu;
    struct lampo_peers peers;
    struct lampo_slots slots;
    char *multicast; /* All workspaces at once, or NULL. */
    struct lampo_layout layout;
    volatile struct lampo_status *status;
    CUstream side_stream;    /* For Lampo's half of a mixed group. */
    CUstream connect_stream; /* For the empty messages that make NCCL connect a pair. */
    CUevent order_event;     /* Recorded behind the communicator's latest call. */
    CUevent scratch_event;
};

/* Blocks until the ranks have voted, and logs their choice. Returns NULL, on every rank, if the
 * communicator stays NCCL's; `reason` then says why, and otherwise why multicast is not used.
 * Every socket is closed on return, though `rendezvous` is still the caller's to close.
 * It may be NULL, as a failed open left it. */
struct lampo_resources *lampo_setup_run(struct lampo_rendezvous *rendezvous,
                                        const struct lampo_setup_request *request,
                                        char reason[LAMPO_REASON_BYTES]);

/* Says that the communicator stays NCCL's. */
void lampo_setup_log_unserved(const struct lampo_setup_request *request, bool failed,
                              const char *reason);

/* From any thread, once no kernel uses them. Waits for neither peers nor the context. */
void lampo_resources_free(struct lampo_resources *resources);

#endif
