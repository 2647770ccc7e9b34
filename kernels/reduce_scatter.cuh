#pragma once

#include "collective.cuh"
#include "reducers.cuh"

template <typename Reducer>
struct ReduceScatter {
    template <typename SomeTask>
    static LAMPO_DEVICE void run(const SomeTask &task) {
        const auto parts =
            task.input_parts().template read_parts<SomeTask::kWidth>(task.index, task.peers.ranks);
        task.output().write(task.index, reduced<Reducer>(task, task.lamport.all_to_all(parts)));
    }
};

LAMPO_DEFINE_REDUCERS(reduce_scatter, ReduceScatter)
