// Whose turn it is among a tile's buffers.
#pragma once

#include "bits.cuh"
#include "workspace.cuh"

// Two-shot's second exchange has a buffer of its own. One is enough, because a rank sends there
// only to ranks that it has just heard from.
enum Stage : uint32_t { kFirstStage, kSecondStage };

// By stage, the offset of a thread's cell in the buffers of one call.
struct Places {
    uint32_t at[2];
};

LAMPO_DEVICE Places places_at(uint32_t turn, uint32_t end) {
    const uint32_t cell = warp_lane() * LAMPO_CELL_BYTES;
    return {{turn + cell, end + cell}};
}

// The turn of a call that has the launch to itself.
class Turn {
  public:
    // Only starts the load, so that the input's loads can run beside it.
    LAMPO_DEVICE explicit Turn(lampo_rota *rota)
        : stored_(rota), rota_(bits_as<lampo_rota>(load_cell(rota))) {}

    LAMPO_DEVICE Places places() const {
        return places_at(rota_.turn, rota_.end);
    }

    LAMPO_DEVICE void end(uint32_t buffer_bytes) const {
        const uint32_t next = rota_.turn + buffer_bytes;
        // Every lane has read the turn before it changes.
        warp_barrier();
        store_u32(&stored_->turn, next == rota_.end ? rota_.first : next);
    }

  private:
    lampo_rota *stored_;
    lampo_rota rota_;
};

// For one of `calls` that share a launch and a tile, `earlier` of which come before it. One atomic
// reads the turn and counts an arrival, so the last to arrive knows that it can move the turn on.
LAMPO_DEVICE Places take_shared_turn(lampo_rota *rota, uint32_t buffer_bytes, uint32_t earlier,
                                     uint32_t calls) {
    uint64_t *turn_and_arrivals = reinterpret_cast<uint64_t *>(rota);
    const uint32_t first = load_u32(&rota->first);
    const uint32_t end = load_u32(&rota->end);
    const uint64_t found = warp_lane() == 0 ? fetch_add(turn_and_arrivals, uint64_t{1} << 32) : 0;
    const uint32_t turn = warp_uniform(static_cast<uint32_t>(found));
    const auto after = [&](uint32_t turns) {
        const uint32_t later = turn + turns * buffer_bytes;
        return later < end ? later : later - (end - first);
    };
    if (warp_lane() == 0 && found >> 32 == calls - 1)
        store_u64(turn_and_arrivals, after(calls));
    return places_at(after(earlier), end);
}
