// The caller's side of a Lamport collective.
#pragma once

#include "buffers.cuh"
#include "walk.cuh"

// One of the caller's buffers. Its parts, if it has one for each rank, are `stride` apart.
template <bool kIsRegular>
class Operand {
  public:
    LAMPO_DEVICE Operand(const char *data, uint32_t bytes, uint64_t stride = 0)
        : buffer_(data, bytes, stride) {}

    // Zeros unless `wanted`.
    LAMPO_DEVICE Cell read(uint32_t index, bool wanted = true) const {
        Cell cell[1];
        read_units(cell, buffer_.grain(), [&](uint32_t) { return cell_at(index, 0, wanted); });
        return cell[0];
    }

    LAMPO_DEVICE void write(uint32_t index, Cell value) const {
        Cell cell[1] = {value};
        write_units(cell, buffer_.grain(), [&](uint32_t) { return cell_at(index); });
    }

    template <uint32_t Width>
    LAMPO_DEVICE Cells<Width> read_parts(uint32_t index, uint32_t ranks) const {
        Cells<Width> cells;
        read_units(cells.of, buffer_.grain(), in_each_part(index, ranks));
        return cells;
    }

    template <uint32_t Width>
    LAMPO_DEVICE void write_parts(const Cells<Width> &cells, uint32_t index, uint32_t ranks) const {
        write_units(cells.of, buffer_.grain(), in_each_part(index, ranks));
    }

    // For a buffer cut into equal shares, of which the last may pass its end.
    template <uint32_t Width>
    LAMPO_DEVICE Cells<Width> read_shares(uint32_t index, uint32_t share) const {
        Cells<Width> cells;
        read_units(cells.of, buffer_.grain(), in_each_share(index, share));
        return cells;
    }

    template <uint32_t Width>
    LAMPO_DEVICE void write_shares(const Cells<Width> &cells, uint32_t index,
                                   uint32_t share) const {
        write_units(cells.of, buffer_.grain(), in_each_share(index, share));
    }

  private:
    // There are always two ranks, which the compiler cannot know.
    LAMPO_DEVICE auto in_each_part(uint32_t index, uint32_t ranks) const {
        return [this, index, ranks](uint32_t rank) {
            return cell_at(index, rank, rank < 2 || rank < ranks);
        };
    }

    LAMPO_DEVICE auto in_each_share(uint32_t index, uint32_t share) const {
        return [this, index, share](uint32_t rank) { return cell_at(rank * share + index); };
    }

    LAMPO_DEVICE Position cell_at(uint32_t index, uint32_t part = 0, bool wanted = true) const {
        return buffer_.at(index * LAMPO_CELL_BYTES, part, wanted);
    }

    Buffer<Cell, kIsRegular> buffer_;
};

// One thread's cell of one call, and the protocol that moves it.
template <typename Protocol, bool kIsRegular>
struct Task {
    using Data = Operand<kIsRegular>;
    static constexpr uint32_t kWidth = Protocol::kWidth;

    LAMPO_DEVICE Data input() const {
        return Data(call.input, call.bytes);
    }
    LAMPO_DEVICE Data output() const {
        return Data(call.output, call.bytes);
    }
    LAMPO_DEVICE Data input_parts() const {
        return Data(call.input, call.bytes, call.share_stride);
    }
    LAMPO_DEVICE Data output_parts() const {
        return Data(call.output, call.bytes, call.share_stride);
    }

    Protocol &lamport;
    const lampo_peers &peers;
    const lampo_collective &call;
    uint32_t index;
};

template <typename Reducer, typename SomeTask>
LAMPO_DEVICE Cell reduced(const SomeTask &task, const Cells<SomeTask::kWidth> &cells) {
    return Reducer::reduce(cells.of, task.peers.ranks, task.call);
}

// The Work of a kernel that runs one call. A Pattern has run(task).
template <typename Pattern, bool kIsRegular, uint32_t Width>
struct Collective {
    static constexpr uint32_t kWidth = Width;
    static LAMPO_DEVICE uint32_t cells(const lampo_collective_args &args) {
        return args.call.cells;
    }
    template <typename Protocol>
    static LAMPO_DEVICE void exchange(const lampo_collective_args &args, Protocol &lamport,
                                      uint32_t index) {
        Pattern::run(Task<Protocol, kIsRegular>{lamport, args.peers, args.call, index});
    }
};

#define LAMPO_DEFINE_COLLECTIVES(name, Pattern, regular) \
    LAMPO_DEFINE_WALKS(name, lampo_collective_args, Collective, Pattern, regular)

// The kernels that kernels/list.h names with LAMPO_COPIERS and LAMPO_REDUCERS.
#define LAMPO_DEFINE_COPIERS(name, Pattern)              \
    LAMPO_DEFINE_COLLECTIVES(name##_any, Pattern, false) \
    LAMPO_DEFINE_COLLECTIVES(name, Pattern, true)
#define LAMPO_DEFINE_REDUCERS(name, Pattern)                                 \
    LAMPO_DEFINE_COLLECTIVES(name##_any, Pattern<AnyReducer>, false)         \
    LAMPO_DEFINE_COLLECTIVES(name##_sum_f32, Pattern<SumReducer<F32>>, true) \
    LAMPO_DEFINE_COLLECTIVES(name##_sum_f16, Pattern<SumReducer<F16>>, true) \
    LAMPO_DEFINE_COLLECTIVES(name##_sum_bf16, Pattern<SumReducer<BF16>>, true)
