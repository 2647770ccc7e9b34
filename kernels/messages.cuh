// Sends and receives, and so all-to-all, gather and scatter. Each route has its own warps, so that
// no route waits for another.
#pragma once

#include "fifo.cuh"

template <uint32_t BatchSize, bool kIsRegular>
LAMPO_DEVICE void run_messages(const lampo_message_list &list, const lampo_message *messages) {
    using Data = Buffer<uint64_t, kIsRegular>;
    const Track track(list.peers, list.rings, list.routes);
    const auto for_route = [&](auto visit) {
        uint32_t i = track.route;
        LAMPO_NO_UNROLL
        do
            visit(messages[i]);
        while ((i += list.routes) < list.count);
    };
    const lampo_message &first = messages[track.route];
    if (first.direction == LAMPO_SEND) {
        const Sender<BatchSize> sender(track, first.peer);
        for_route([&](const auto &next) { sender.send(Data(next.from, next.bytes), next.bytes); });
    } else if (first.direction == LAMPO_RECEIVE) {
        Receiver<BatchSize> receiver(track, first.peer);
        for_route(
            [&](const auto &next) { receiver.receive(Data(next.to, next.bytes), next.bytes); });
    } else {
        for_route([&](const auto &next) {
            copy_locally<BatchSize>(track, Data(next.from, next.bytes), Data(next.to, next.bytes),
                                    next.bytes);
        });
    }
}

LAMPO_KERNEL(messages, lampo_short_list_args) {
    run_messages<1, true>(args.list, args.messages);
}

LAMPO_KERNEL(messages_batched, lampo_short_list_args) {
    run_messages<kLongBatch, true>(args.list, args.messages);
}

LAMPO_KERNEL(messages_ragged, lampo_short_list_args) {
    run_messages<1, false>(args.list, args.messages);
}

LAMPO_KERNEL(messages_ragged_batched, lampo_short_list_args) {
    run_messages<kLongBatch, false>(args.list, args.messages);
}

// A kernel of its own, because a launch pays for every byte of its arguments.
LAMPO_KERNEL(messages_long_list, lampo_long_list_args) {
    run_messages<kLongBatch, false>(args.list, args.messages);
}
