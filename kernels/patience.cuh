// How every spin ends when what it waits for never comes.
#pragma once

#include "workspace.cuh"

// Stands for the awaited rank where a thread waits for its own GPU, which never times out.
constexpr uint32_t kNoRank = ~0U;

// A kernel that finds this set stores nothing: a late peer would take it for an earlier call's
// data.
LAMPO_DEVICE uint32_t load_dead(const lampo_header *header) {
    return load_u32(&header->control.dead);
}

LAMPO_COLD void report_death(const lampo_header *header) {
    if (const uint32_t reason = load_dead(header))
        store_u32(&header->control.status->gave_up, reason);
}

// Ends a thread that has seen the mark, or whose warp has.
[[noreturn]] LAMPO_DEVICE void stop_dead(const lampo_header *header) {
    report_death(header);
    stop_thread();
}

// A time-out marks every rank. This one's later NCCL calls still run, on output that was never
// written, so a late peer must not go on as if all were well.
LAMPO_COLD bool give_up(lampo_peers peers, uint64_t waited_ns, uint32_t awaited_rank) {
    lampo_control &control = own_header(peers)->control;
    if (load_dead(own_header(peers)))
        return true;
    if (control.timeout_ns != 0 && waited_ns > control.timeout_ns && awaited_rank != kNoRank) {
        LAMPO_NO_UNROLL
        for (uint32_t rank = 0; rank < peers.ranks; rank++)
            store_u32(&header_of(peers, rank)->control.dead, LAMPO_TIMED_OUT + awaited_rank);
        return true;
    }
    if (!load_u32(&control.status->abort))
        return false;
    store_u32(&control.dead, LAMPO_ABORTED);
    return true;
}

class Patience {
  public:
    // Call after each poll that found nothing, and stop_dead on true. `awaited_rank` is called only
    // on the rare checks.
    template <typename Awaited>
    LAMPO_DEVICE bool exhausted(const lampo_peers &peers, Awaited awaited_rank) {
        yield_thread();
        if (++polls_ % kPollsPerCheck != 0)
            return false;
        if (since_ns_ == 0)
            since_ns_ = now_ns();
        return give_up(peers, now_ns() - since_ns_, awaited_rank());
    }

  private:
    uint32_t polls_ = 0;
    uint64_t since_ns_ = 0;
};
