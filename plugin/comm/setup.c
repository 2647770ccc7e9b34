#include "comm/setup.h"

#include "comm/holdings.h"
#include "comm/plan.h"
#include "comm/probe.h"
#include "comm/votes.h"
#include "platform/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

struct setup {
    const struct lampo_setup_request *request;
    struct lampo_holdings *holdings;
    struct lampo_visit visit;
    struct lampo_votes votes;
    struct lampo_outcome outcome; /* Of the present step, on this rank. */
    int descriptor;               /* What the present step gives the peers, or -1. */
    /* Asked before the topology is known, so a failure counts only if multicast is then tried. */
    struct lampo_outcome granularity_query;
};

static bool open_device(struct setup *setup) {
    struct lampo_outcome *outcome = &setup->outcome;
    if (setup->request->settings->p2p_disabled)
        return lampo_outcome_worsen(outcome, LAMPO_STAND_ASIDE,
                                    "rank %d: NCCL_P2P_DISABLE or NCCL_P2P_LEVEL forbids peer "
                                    "access",
                                    outcome->rank);
    setup->holdings = calloc(1, sizeof *setup->holdings);
    if (!setup->holdings)
        return lampo_outcome_worsen(outcome, LAMPO_FAILED, "rank %d: out of memory", outcome->rank);
    return lampo_holdings_open(setup->holdings, setup->request->device, outcome) &&
           lampo_holdings_enter(setup->holdings, &setup->visit, outcome);
}

static void introduce(struct setup *setup) {
    const struct lampo_settings *settings = setup->request->settings;
    struct lampo_outcome *outcome = &setup->outcome;
    struct lampo_hello *hello = &setup->votes.hellos[outcome->rank];
    *hello = (struct lampo_hello){
        .version = LAMPO_VERSION, .route = settings->route, .max_ctas = MAX(settings->max_ctas, 1)};
    size_t granularity = 0;
    if (!open_device(setup) ||
        !lampo_device_describe(&hello->device, setup->holdings->device, outcome) ||
        !lampo_workspace_granularity(setup->holdings->device, &granularity, outcome))
        return;
    hello->granularity = granularity;
    if (!settings->multicast)
        lampo_outcome_worsen(outcome, LAMPO_NO_MULTICAST,
                             "rank %d: LAMPO_MULTICAST or NCCL_NVLS_ENABLE turns it off",
                             outcome->rank);
    else if (hello->device.multicast && setup->request->ranks > 2)
        lampo_multicast_granularity(setup->request->ranks, &granularity, &setup->granularity_query);
    hello->multicast_granularity = granularity;
}

static void allocate(struct setup *setup) {
    const struct lampo_setup_request *request = setup->request;
    struct lampo_holdings *holdings = setup->holdings;
    struct lampo_plan plan;
    if (!lampo_plan_make(&plan, setup->votes.hellos, request->ranks,
                         setup->votes.agreed.verdict == LAMPO_ALL_WELL, &setup->outcome))
        return;
    holdings->resources.layout = plan.layout;
    holdings->resources.peers =
        (struct lampo_peers){.stride = plan.stride, .rank = request->rank, .ranks = request->ranks};
    holdings->workspace.mapping = (struct lampo_mapping){.device = holdings->device,
                                                         .count = request->ranks,
                                                         .part_bytes = plan.stride,
                                                         .alignment = plan.granularity};
    lampo_workspace_create(&holdings->workspace, request->settings->max_workspace_bytes,
                           &setup->descriptor, &setup->outcome);
}

/* Kernels stay loaded for good, so they wait until all ranks have found the topology fit. */
static void map_and_fill(struct setup *setup) {
    struct lampo_holdings *holdings = setup->holdings;
    struct lampo_resources *resources = &holdings->resources;
    if (!lampo_workspace_map(&holdings->workspace, setup->votes.descriptors, &setup->outcome) ||
        !lampo_holdings_equip(holdings, &setup->outcome))
        return;
    resources->peers.base = lampo_mapping_address(&holdings->workspace.mapping);
    resources->peers.own =
        resources->peers.base + (size_t)resources->peers.rank * resources->peers.stride;
    struct lampo_control control = {.status = holdings->status_slot->status,
                                    .timeout_ns = setup->request->settings->timeout_ns};
    lampo_workspace_fill(&holdings->workspace, &resources->layout, &control, resources->side_stream,
                         &setup->outcome);
}

static void write_marks(struct setup *setup) {
    lampo_probe_write(&setup->holdings->resources, &setup->outcome);
}

static void check_marks(struct setup *setup) {
    lampo_probe_check(&setup->holdings->resources, &setup->outcome);
}

static void create_multicast(struct setup *setup) {
    setup->outcome = setup->granularity_query;
    if (setup->outcome.verdict == LAMPO_ALL_WELL)
        lampo_multicast_create(&setup->holdings->multicast, &setup->holdings->workspace.mapping,
                               lampo_rendezvous_key(setup->votes.rendezvous),
                               setup->request->settings->max_multicast_objects, &setup->descriptor,
                               &setup->outcome);
}

static void join_multicast(struct setup *setup) {
    lampo_multicast_join(&setup->holdings->multicast, setup->votes.descriptors[0], &setup->outcome);
}

static void bind_multicast(struct setup *setup) {
    lampo_multicast_bind(&setup->holdings->multicast, &setup->holdings->workspace.mapping,
                         &setup->outcome);
}

static void map_multicast(struct setup *setup) {
    struct lampo_mapping *mapping = &setup->holdings->multicast.mapping;
    if (lampo_mapping_map(mapping, &setup->outcome))
        setup->holdings->resources.multicast = lampo_mapping_address(mapping);
}

/* A vote follows each. */
static const struct step {
    const char *name;
    void (*run)(struct setup *setup);
    bool for_multicast;
} steps[] = {
    {"hello", introduce, false},
    {"allocate", allocate, false},
    {"map and fill", map_and_fill, false},
    {"write to peers", write_marks, false},
    {"check peers' stores", check_marks, false},
    {"create multicast", create_multicast, true},
    {"join multicast", join_multicast, true},
    {"bind multicast", bind_multicast, true},
    {"map multicast", map_multicast, true},
    {"write by multicast", write_marks, true},
    {"check multicast stores", check_marks, true},
};

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static bool take_step(struct setup *setup, const struct step *step) {
    const struct lampo_setup_request *request = setup->request;
    setup->outcome = (struct lampo_outcome){.rank = request->rank};
    double start = now_ms();
    step->run(setup);
    if (step->for_multicast && setup->outcome.verdict == LAMPO_FAILED)
        setup->outcome.verdict = LAMPO_MULTICAST_FAILED; /* Peer stores still serve. */
    double done = now_ms();
    bool goes_on = lampo_vote(&setup->votes, &setup->outcome, setup->descriptor);
    lampo_descriptor_close(&setup->descriptor);
    lampo_log(LAMPO_LOG_TRACE, request->device, "rank %d of %d: %s took %.2f ms, its vote %.2f ms",
              request->rank, request->ranks, step->name, done - start, now_ms() - done);
    return goes_on;
}

/* A step that failed half-way may have left work queued on memory that is about to go. */
static void drop_multicast(struct lampo_holdings *holdings) {
    if (holdings->resources.side_stream)
        lampo_cu.StreamSynchronize(holdings->resources.side_stream);
    holdings->resources.multicast = NULL;
    lampo_multicast_free(&holdings->multicast);
}

static void settle_slots(struct lampo_holdings *holdings, bool multicast) {
    struct lampo_resources *resources = &holdings->resources;
    if (!multicast)
        drop_multicast(holdings);
    if (resources->peers.own)
        resources->slots =
            lampo_layout_slots(&resources->layout, &resources->peers, resources->multicast);
}

static bool take_steps(struct setup *setup) {
    const struct lampo_outcome *agreed = &setup->votes.agreed;
    for (const struct step *step = steps; step < steps + sizeof steps / sizeof *steps; step++)
        if ((step->for_multicast && agreed->verdict != LAMPO_ALL_WELL) || !take_step(setup, step))
            break;
    bool served = lampo_votes_end(&setup->votes);
    if (setup->holdings)
        settle_slots(setup->holdings, agreed->verdict == LAMPO_ALL_WELL);
    lampo_holdings_leave(&setup->visit);
    return served;
}

void lampo_setup_log_unserved(const struct lampo_setup_request *request, bool failed,
                              const char *reason) {
    bool promise_broken = request->settings->route.deterministic && request->ranks > 1;
    lampo_log(failed || promise_broken ? LAMPO_LOG_WARN : LAMPO_LOG_INFO, request->device,
              "rank %d of %d: the communicator stays NCCL's%s: %s", request->rank, request->ranks,
              promise_broken ? ", so LAMPO_DETERMINISTIC has no effect" : "", reason);
}

static void log_choice(const struct lampo_setup_request *request,
                       const struct lampo_resources *resources,
                       const struct lampo_outcome *agreed) {
    bool failed = agreed->verdict == LAMPO_FAILED || agreed->verdict == LAMPO_MULTICAST_FAILED;
    if (resources)
        lampo_log(
            failed ? LAMPO_LOG_WARN : LAMPO_LOG_INFO, request->device,
            "rank %d of %d: serving with %u KiB of workspace and up to %u blocks, by %s%s",
            request->rank, request->ranks, resources->peers.stride / 1024, resources->layout.blocks,
            resources->multicast ? "multicast" : "peer stores; no multicast: ", agreed->reason);
    else
        lampo_setup_log_unserved(request, failed, agreed->reason);
}

struct lampo_resources *lampo_setup_run(struct lampo_rendezvous *rendezvous,
                                        const struct lampo_setup_request *request,
                                        char reason[LAMPO_REASON_BYTES]) {
    struct setup setup = {
        .request = request, .descriptor = -1, .granularity_query.rank = request->rank};
    lampo_votes_begin(&setup.votes, rendezvous, request->rank, request->ranks);
    if (!rendezvous)
        lampo_outcome_worsen(&setup.votes.agreed, LAMPO_FAILED,
                             "rank %d: cannot open a Unix socket to meet its peers", request->rank);
    bool served = rendezvous && take_steps(&setup);
    struct lampo_resources *resources = setup.holdings ? &setup.holdings->resources : NULL;
    if (!served) {
        lampo_resources_free(resources);
        resources = NULL;
    }
    log_choice(request, resources, &setup.votes.agreed);
    snprintf(reason, LAMPO_REASON_BYTES, "%s", setup.votes.agreed.reason);
    return resources;
}
