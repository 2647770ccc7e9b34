#pragma once

#include "collective.cuh"
#include "reducers.cuh"

// Everyone sends everything to everyone: one hop.
template <typename Reducer>
struct OneShot {
    template <typename SomeTask>
    static LAMPO_DEVICE void run(const SomeTask &task) {
        const auto cells = task.lamport.all_gather(task.input().read(task.index));
        task.output().write(task.index, reduced<Reducer>(task, cells));
    }
};

// Each rank reduces one share and sends the result to all: two hops, and no barrier between them.
template <typename Reducer>
struct TwoShot {
    template <typename SomeTask>
    static LAMPO_DEVICE void run(const SomeTask &task) {
        const auto shares =
            task.input().template read_shares<SomeTask::kWidth>(task.index, task.call.cells);
        const Cell result = reduced<Reducer>(task, task.lamport.all_to_all(shares));
        task.output().write_shares(task.lamport.all_gather(result, kSecondStage), task.index,
                                   task.call.cells);
    }
};

LAMPO_DEFINE_REDUCERS(all_reduce_oneshot, OneShot)
LAMPO_DEFINE_REDUCERS(all_reduce_twoshot, TwoShot)
