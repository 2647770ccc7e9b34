// A group's one-shot collectives, side by side in one launch. Each takes the buffers that it would
// have taken alone, so peers need not group their calls in the same way.
#pragma once

#include "all_gather.cuh"
#include "all_reduce.cuh"
#include "reduce_scatter.cuh"
#include "rooted.cuh"

template <typename SomeTask>
LAMPO_DEVICE void run_pattern(uint32_t pattern, const SomeTask &task) {
    if (pattern == LAMPO_ALL_REDUCE)
        OneShot<AnyReducer>::run(task);
    else if (pattern == LAMPO_ALL_GATHER)
        AllGather::run(task);
    else if (pattern == LAMPO_REDUCE_SCATTER)
        ReduceScatter<AnyReducer>::run(task);
    else if (pattern == LAMPO_BROADCAST)
        Broadcast::run(task);
    else
        Reduce<AnyReducer>::run(task);
}

// One thread's cell of one call.
struct Seat {
    uint32_t position; // Of the call in the list.
    uint32_t index;
    Places places;
};

template <uint32_t Width, typename Mode>
LAMPO_DEVICE void take_seat(const lampo_call_list_args &args, Seat seat, Mode mode) {
    const lampo_listed_call &listed = args.calls[seat.position];
    const lampo_collective call = {listed.input, listed.output,    listed.bytes, listed.bytes, 0,
                                   listed.type,  listed.reduction, listed.root};
    Lamport<Width, Mode> lamport(args.peers, args.slots, seat.places, mode);
    run_pattern(listed.pattern,
                Task<Lamport<Width, Mode>, false>{lamport, args.peers, call, seat.index});
    lamport.wipe();
}

template <uint32_t Width>
LAMPO_COLD void take_seat_carefully(const lampo_call_list_args &args, Seat seat, Careful mode) {
    take_seat<Width>(args, seat, mode);
}

// No warp takes a second tile: it would wait for a later call before it had sent all of an earlier
// one, and a peer that launches them apart would never come to the later call.
template <uint32_t Width>
LAMPO_DEVICE void collective_list(const lampo_call_list_args &args) {
    // Lane i looks at call i.
    const lampo_warp_range range = as_memory(args.warps[warp_lane()]);
    const uint32_t warp = grid_column() / LAMPO_WARP;
    const uint32_t own_call = warp_votes(warp - range.first < range.count);
    if (own_call == 0)
        return;
    const uint32_t position = lowest_bit(own_call);
    const uint32_t tile = warp - args.warps[position].first;
    const uint32_t sharers = warp_votes(tile < range.count);
    await_previous_kernel();
    const Seat seat = {position, tile * LAMPO_WARP + warp_lane(),
                       take_shared_turn(args.slots.rotas + tile, args.slots.buffer_bytes,
                                        count_bits(sharers & (own_call - 1)), count_bits(sharers))};
    const auto resume = [&](Careful mode) { take_seat_carefully<Width>(args, seat, mode); };
    take_seat<Width>(args, seat, Quick<decltype(resume)>{resume});
}

LAMPO_KERNEL(collective_list_x2, lampo_call_list_args) {
    collective_list<2>(args);
}
LAMPO_KERNEL(collective_list_x4, lampo_call_list_args) {
    collective_list<4>(args);
}
LAMPO_KERNEL(collective_list_x8, lampo_call_list_args) {
    collective_list<8>(args);
}
