#pragma once

#include "collective.cuh"

struct AllGather {
    template <typename SomeTask>
    static LAMPO_DEVICE void run(const SomeTask &task) {
        const auto cells = task.lamport.all_gather(task.input().read(task.index));
        task.output_parts().write_parts(cells, task.index, task.peers.ranks);
    }
};

LAMPO_DEFINE_COPIERS(all_gather, AllGather)
