// The strided all-to-all: each peer's rows travel as one message, with no packing pass.
#pragma once

#include "fifo.cuh"

// The rows for one peer, addressed by their offset on the wire.
template <bool kRegular>
class StridedRows {
  public:
    LAMPO_DEVICE StridedRows(const lampo_strided_shape &shape, const lampo_strided_tensor *tensors,
                             uint32_t peer)
        : shape_(shape), tensors_(tensors), peer_(peer) {}

    static LAMPO_DEVICE Grain grain() {
        return kRegular ? kUnits : kBytes;
    }

    LAMPO_DEVICE Position at(uint32_t offset) const {
        const uint32_t entry = __uint128_t{shape_.entries_per_byte} * offset >> 64;
        const uint32_t within = offset - entry * shape_.entry_bytes;
        uint32_t field = 0;
        LAMPO_UNROLL
        for (uint32_t next = 1; next < LAMPO_STRIDED_FIELDS; next++)
            field += within >= shape_.row_start[next];
        const lampo_strided_tensor &tensor = tensors_[field];
        const char *row = tensor.data + entry * tensor.entry_stride + peer_ * tensor.peer_stride;
        if (kRegular)
            return {const_cast<char *>(row) + (within - shape_.row_start[field]), offset,
                    shape_.bytes, shape_.bytes};
        return Buffer<uint64_t>(row, shape_.row_bytes[field])
            .at(within - shape_.row_start[field], 0, offset < shape_.bytes);
    }

  private:
    const lampo_strided_shape &shape_;
    const lampo_strided_tensor *tensors_;
    uint32_t peer_;
};

// The first `ranks` routes send, or copy for this rank; the others receive.
template <uint32_t BatchSize, bool kRegular>
LAMPO_DEVICE void all_to_all_strided(const lampo_strided_args &args) {
    using Rows = StridedRows<kRegular>;
    const lampo_peers &peers = args.peers;
    const lampo_strided_shape &shape = args.shape;
    const Track track(peers, args.rings, 2 * peers.ranks - 1);
    const Rows outgoing(shape, shape.send, track.route);
    if (track.route == peers.rank) {
        copy_locally<BatchSize>(track, outgoing, Rows(shape, shape.recv, peers.rank), shape.bytes);
    } else if (track.route < peers.ranks) {
        Sender<BatchSize>(track, track.route).send(outgoing, shape.bytes);
    } else {
        const uint32_t other = track.route - peers.ranks;
        const uint32_t peer = other + (other >= peers.rank);
        Receiver<BatchSize>(track, peer).receive(Rows(shape, shape.recv, peer), shape.bytes);
    }
}

LAMPO_KERNEL(all_to_all_strided, lampo_strided_args) {
    all_to_all_strided<1, true>(args);
}

LAMPO_KERNEL(all_to_all_strided_batched, lampo_strided_args) {
    all_to_all_strided<kLongBatch, true>(args);
}

LAMPO_KERNEL(all_to_all_strided_ragged, lampo_strided_args) {
    all_to_all_strided<1, false>(args);
}

LAMPO_KERNEL(all_to_all_strided_ragged_batched, lampo_strided_args) {
    all_to_all_strided<kLongBatch, false>(args);
}

// For communicators that NCCL serves. A thread moves one word.
LAMPO_KERNEL(pack_strided, lampo_pack_args) {
    const lampo_strided_shape &shape = args.shape;
    const uint32_t peer = block_index() % args.ranks;
    const uint32_t offset = (block_index() / args.ranks * block_width() + thread_column()) * 8;
    const StridedRows<false> rows(shape, args.unpack ? shape.recv : shape.send, peer);
    const Buffer<uint64_t> packed(args.packed, shape.bytes, shape.bytes);
    const Position strided_at = rows.at(offset);
    const Position packed_at = packed.at(offset, peer);
    uint64_t word[1];
    await_previous_kernel();
    read_units(word, kBytes, [&](uint32_t) { return args.unpack ? packed_at : strided_at; });
    write_units(word, kBytes, [&](uint32_t) { return args.unpack ? strided_at : packed_at; });
}
