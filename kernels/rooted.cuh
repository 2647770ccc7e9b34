// Broadcast and reduce. The first tile goes from every rank to every rank, as the token without
// which a rank could run two calls ahead of a peer.
#pragma once

#include "collective.cuh"
#include "reducers.cuh"

// The vote tells the compiler that the warp stays together.
LAMPO_DEVICE bool is_token(uint32_t index) {
    return warp_all(index < LAMPO_WARP);
}

template <typename Reducer>
struct Reduce {
    template <typename SomeTask>
    static LAMPO_DEVICE void run(const SomeTask &task) {
        const Cell cell = task.input().read(task.index);
        const auto cells = is_token(task.index) ? task.lamport.all_gather(cell)
                                                : task.lamport.gather(cell, task.call.root);
        if (task.peers.rank == task.call.root)
            task.output().write(task.index, reduced<Reducer>(task, cells));
    }
};

LAMPO_DEFINE_REDUCERS(reduce, Reduce)

// Ranks other than the root have sent zeros.
template <uint32_t Width>
LAMPO_DEVICE Cell merged(const Cells<Width> &cells, uint32_t ranks) {
    Cell cell = {};
    LAMPO_UNROLL
    for (uint32_t rank = 0; rank < Width; rank++)
        for (uint32_t i = 0; i < 4; i++)
            cell.word[i] |= rank < ranks ? cells.of[rank].word[i] : 0;
    return cell;
}

struct Broadcast {
    template <typename SomeTask>
    static LAMPO_DEVICE void run(const SomeTask &task) {
        const Cell cell = task.input().read(task.index, task.peers.rank == task.call.root);
        task.output().write(task.index,
                            is_token(task.index)
                                ? merged(task.lamport.all_gather(cell), task.peers.ranks)
                                : task.lamport.broadcast(cell, task.call.root));
    }
};

LAMPO_DEFINE_COPIERS(broadcast, Broadcast)
