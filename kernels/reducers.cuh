// Reductions of one cell from each rank: from rank 0's value, in rank order, rounded once.
#pragma once

#include "abi.h"
#include "formats.cuh"

#include <type_traits>

template <typename Wide, typename Operation>
LAMPO_DEVICE void fold(Wide &total, const Wide &next, Operation operation) {
    LAMPO_UNROLL
    for (uint32_t i = 0; i < Wide::kCount; i++)
        total.value[i] = operation(total.value[i], next.value[i]);
}

template <typename Format, uint32_t Width>
LAMPO_DEVICE Cell float_sum(const Cell (&cells)[Width], uint32_t ranks) {
    auto total = Format::widen(cells[0]);
    LAMPO_UNROLL
    for (uint32_t rank = 1; rank < Width; rank++)
        // Fewer ranks than this would have taken a narrower kernel.
        if (rank <= Width / 2 || rank < ranks)
            fold(total, Format::widen(cells[rank]), [](float a, float b) { return a + b; });
    return Format::narrow(total);
}

// Integers compute as unsigned, where they wrap. Floats compute as themselves.
template <typename T>
using Arithmetic = std::conditional_t<!std::is_integral_v<T>, T,
                                      std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>;

template <typename Wide>
LAMPO_DEVICE void combine(Wide &total, const Wide &next, uint32_t reduction) {
    using T = typename Wide::Value;
    using A = Arithmetic<T>;
    if (reduction == LAMPO_PROD)
        fold(total, next, [](T a, T b) { return T(A(a) * A(b)); });
    else if (reduction == LAMPO_MAX)
        fold(total, next, [](T a, T b) { return T(maximum(a, b)); });
    else if (reduction == LAMPO_MIN)
        fold(total, next, [](T a, T b) { return T(minimum(a, b)); });
    else
        fold(total, next, [](T a, T b) { return T(A(a) + A(b)); });
}

// A float average scales each input first; an integer average wraps, then divides. The cells move
// down a place in each round, because an array that is indexed at run time would go to memory.
template <typename Format>
LAMPO_DEVICE Cell reduce_as(Cell (&cells)[LAMPO_MAX_RANKS], uint32_t ranks, uint32_t reduction) {
    using Wide = typename Format::Wide;
    using T = typename Wide::Value;
    Wide total = {};
    LAMPO_NO_UNROLL
    for (uint32_t rank = 0; rank < ranks; rank++) {
        Wide next = Format::widen(cells[0]);
        LAMPO_UNROLL
        for (uint32_t i = 1; i < LAMPO_MAX_RANKS; i++)
            cells[i - 1] = cells[i];
        if (!std::is_integral_v<T> && reduction == LAMPO_AVG)
            fold(next, next, [scale = T(1) / T(ranks)](T a, T) { return T(a * scale); });
        if (rank == 0)
            total = next;
        else
            combine(total, next, reduction);
    }
    if (std::is_integral_v<T> && reduction == LAMPO_AVG)
        fold(total, total, [ranks](T a, T) { return T(a / T(ranks)); });
    return Format::narrow(total);
}

// Separate arguments travel in registers.
LAMPO_COLD Cell reduce_any(uint32_t ranks, uint32_t type, uint32_t reduction, Cell a, Cell b,
                           Cell c, Cell d, Cell e, Cell f, Cell g, Cell h) {
    Cell cells[LAMPO_MAX_RANKS] = {a, b, c, d, e, f, g, h};
    // clang-format off
    switch (type) {
    case LAMPO_I8: return reduce_as<Native<int8_t>>(cells, ranks, reduction);
    case LAMPO_U8: return reduce_as<Native<uint8_t>>(cells, ranks, reduction);
    case LAMPO_I32: return reduce_as<Native<int32_t>>(cells, ranks, reduction);
    case LAMPO_U32: return reduce_as<Native<uint32_t>>(cells, ranks, reduction);
    case LAMPO_I64: return reduce_as<Native<int64_t>>(cells, ranks, reduction);
    case LAMPO_U64: return reduce_as<Native<uint64_t>>(cells, ranks, reduction);
    case LAMPO_F16: return reduce_as<F16>(cells, ranks, reduction);
    case LAMPO_F32: return reduce_as<F32>(cells, ranks, reduction);
    case LAMPO_F64: return reduce_as<Native<double>>(cells, ranks, reduction);
    case LAMPO_BF16: return reduce_as<BF16>(cells, ranks, reduction);
    case LAMPO_E4M3: return reduce_as<E4M3>(cells, ranks, reduction);
    default: return reduce_as<E5M2>(cells, ranks, reduction);
    }
    // clang-format on
}

template <typename Format>
struct SumReducer {
    template <uint32_t Width>
    static LAMPO_DEVICE Cell reduce(const Cell (&cells)[Width], uint32_t ranks,
                                    const lampo_collective &) {
        return float_sum<Format>(cells, ranks);
    }
};

// Even here most calls are float sums.
struct AnyReducer {
    template <uint32_t Width>
    static LAMPO_DEVICE Cell reduce(const Cell (&cells)[Width], uint32_t ranks,
                                    const lampo_collective &call) {
        if (call.reduction == LAMPO_SUM && call.type == LAMPO_BF16)
            return float_sum<BF16>(cells, ranks);
        if (call.reduction == LAMPO_SUM && call.type == LAMPO_F16)
            return float_sum<F16>(cells, ranks);
        if (call.reduction == LAMPO_SUM && call.type == LAMPO_F32)
            return float_sum<F32>(cells, ranks);
        const auto at = [&](uint32_t rank) { return cells[rank % Width]; };
        return reduce_any(ranks, call.type, call.reduction, at(0), at(1), at(2), at(3), at(4),
                          at(5), at(6), at(7));
    }
};
