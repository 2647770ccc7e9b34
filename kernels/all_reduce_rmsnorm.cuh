// All-reduce, residual add and RMSNorm in one launch. A row is spread over the grid like a plain
// all-reduce, since one SM would take microseconds to move it alone.
#pragma once

#include "rmsnorm.cuh"
#include "walk.cuh"

// A row's warps learn each other's sums of squares as ranks learn each other's cells: each stores
// its own in the mailbox of every tile of the row. A word has one reader, which wipes it.
LAMPO_DEVICE float exchange_squares(const lampo_fused_norm_args &args, uint32_t tile,
                                    uint32_t tile_in_row, float squares) {
    lampo_header *header = own_header(args.peers);
    const uint32_t low = warp_lane();
    const uint32_t high = low + LAMPO_WARP;
    const auto in_row = [&](uint32_t other) { return other < args.norm.row_tiles; };
    // The empty word is a NaN, and so is the escape word.
    const uint32_t word =
        bits_as<int32_t>(squares) == kEmptyWord ? kEscapeWord : bits_as<uint32_t>(squares);
    for (const uint32_t other : {low, high})
        if (in_row(other))
            store_u32(&header->squares[tile - tile_in_row + other][tile_in_row], word);
    uint32_t *mailbox = header->squares[tile];
    uint32_t words[2] = {};
    for (Patience patience;;) {
        // Words past the row's end stay empty, and count as zeros.
        words[0] = load_u32(&mailbox[low]);
        words[1] = load_u32(&mailbox[high]);
        words[0] = in_row(low) ? words[0] : 0;
        words[1] = in_row(high) ? words[1] : 0;
        if (warp_all(words[0] != kEmptyWord && words[1] != kEmptyWord))
            break;
        if (!warp_all(!patience.exhausted(args.peers, [] { return kNoRank; })))
            stop_dead(header);
    }
    mailbox[low] = mailbox[high] = kEmptyWord;
    return row_scale(args.norm, bits_as<float>(words[0]), bits_as<float>(words[1]));
}

struct SumInOneShot {
    template <typename Format, typename Protocol>
    static LAMPO_DEVICE Cell sum(Protocol &lamport, const lampo_peers &peers, uint32_t, Cell cell) {
        return float_sum<Format>(lamport.all_gather(cell).of, peers.ranks);
    }
};

// Ranks take turns to reduce a tile, so a call needs as many tiles as there are ranks.
struct SumInTwoShots {
    template <typename Format, typename Protocol>
    static LAMPO_DEVICE Cell sum(Protocol &lamport, const lampo_peers &peers, uint32_t tile,
                                 Cell cell) {
        constexpr uint32_t kWidth = Protocol::kWidth;
        const uint32_t root = peers.ranks == kWidth ? tile % kWidth : tile % peers.ranks;
        const auto cells = lamport.gather(cell, root);
        const Cell total = peers.rank == root ? float_sum<Format>(cells.of, peers.ranks) : Cell{};
        return lamport.broadcast(total, root, kSecondStage);
    }
};

// A Work. The grid must have a warp for each tile of a row.
template <typename Sum, typename Format, uint32_t Width>
struct FusedNorm {
    static constexpr uint32_t kWidth = Width;
    static LAMPO_DEVICE uint32_t cells(const lampo_fused_norm_args &args) {
        return args.norm.rows * args.norm.row_tiles * LAMPO_WARP;
    }
    template <typename Protocol>
    static LAMPO_DEVICE void exchange(const lampo_fused_norm_args &args, Protocol &lamport,
                                      uint32_t index) {
        const lampo_norm &norm = args.norm;
        // In the careful version lane 0 may have stopped.
        const uint32_t tile = (Protocol::kIsQuick ? warp_uniform(index) : index) / LAMPO_WARP;
        const uint32_t row = tile * args.rows_per_tile >> 20;
        const uint32_t tile_in_row = tile - row * norm.row_tiles;
        NormCell<Format> cell;
        cell.locate(norm, row, tile_in_row * LAMPO_WARP + warp_lane());
        const Cell sum = Sum::template sum<Format>(lamport, args.peers, tile, cell.load(norm));
        cell.normalise(norm, exchange_squares(args, tile, tile_in_row, cell.add(norm, sum)));
    }
};

// The kernels that kernels/list.h names with LAMPO_NORM_TYPES.
#define LAMPO_DEFINE_NORMS(name, Sum, Format) \
    LAMPO_DEFINE_WALKS(name, lampo_fused_norm_args, FusedNorm, Sum, Format)

LAMPO_DEFINE_NORMS(all_reduce_rmsnorm_oneshot_f16, SumInOneShot, F16)
LAMPO_DEFINE_NORMS(all_reduce_rmsnorm_oneshot_bf16, SumInOneShot, BF16)
LAMPO_DEFINE_NORMS(all_reduce_rmsnorm_twoshot_f16, SumInTwoShots, F16)
LAMPO_DEFINE_NORMS(all_reduce_rmsnorm_twoshot_bf16, SumInTwoShots, BF16)
