// One thread's way through a Lamport kernel: its cells in turn, quickly until it has to be careful.
//
// A Work has kWidth, cells(args), and exchange(args, lamport, index), which writes no output before
// its last exchange.
#pragma once

#include "lamport.cuh"

// Returns the thread's next cell. Taking them lowest first keeps all ranks, whatever their grids,
// at work on the lowest cell that is unfinished.
template <typename Work, typename Args, typename Mode>
LAMPO_DEVICE uint32_t take_cell(const Args &args, uint32_t index, Mode mode) {
    const Turn turn(args.slots.rotas + index / LAMPO_WARP);
    Lamport<Work::kWidth, Mode> lamport(args.peers, args.slots, turn.places(), mode);
    Work::exchange(args, lamport, index);
    lamport.wipe();
    turn.end(args.slots.buffer_bytes);
    return index + grid_blocks() * block_width();
}

template <typename Work, typename Args>
LAMPO_COLD void walk_carefully(const Args &args, uint32_t index, Careful mode) {
    LAMPO_NO_UNROLL
    for (; index < Work::cells(args); mode.stages_sent = 0)
        index = take_cell<Work>(args, index, mode);
}

template <typename Work, typename Args>
LAMPO_DEVICE void walk(const Args &args) {
    uint32_t index = grid_column();
    const auto resume = [&](Careful mode) { walk_carefully<Work>(args, index, mode); };
    if (!warp_all(index < Work::cells(args)))
        return;
    await_previous_kernel();
    LAMPO_NO_UNROLL
    do
        index = take_cell<Work>(args, index, Quick<decltype(resume)>{resume});
    while (warp_all(index < Work::cells(args)));
}

// The kernels that kernels/list.h names with LAMPO_WIDTHS. The last arguments are those of the
// Work's template, before its width.
#define LAMPO_DEFINE_WALK(name, width, Args, Work, ...) \
    LAMPO_KERNEL(name##_x##width, Args) {               \
        walk<Work<__VA_ARGS__, width>>(args);           \
    }
#define LAMPO_DEFINE_WALKS(name, ...)       \
    LAMPO_DEFINE_WALK(name, 2, __VA_ARGS__) \
    LAMPO_DEFINE_WALK(name, 4, __VA_ARGS__) \
    LAMPO_DEFINE_WALK(name, 8, __VA_ARGS__)
