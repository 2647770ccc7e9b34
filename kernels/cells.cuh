// Cells as they travel in the Lamport protocol: the empty word, and the escape that lets data hold
// any bits all the same.
#pragma once

#include "bits.cuh"
#include "patience.cuh"

// The two largest signed words, so that one maximum finds both. Data words with either value travel
// as kEscapeWord, and a mark says which were kEmptyWord.
constexpr int32_t kEmptyWord = LAMPO_EMPTY_WORD;
constexpr int32_t kEscapeWord = kEmptyWord - 1;
constexpr uint32_t kMarkPresent = 0x10;

// One cell for each rank.
template <uint32_t Width>
struct Cells {
    Cell of[Width];
};

LAMPO_DEVICE int32_t largest_word(const Cell &cell, int32_t largest = 0) {
    LAMPO_UNROLL
    for (const uint32_t word : cell.word)
        largest = static_cast<int32_t>(word) > largest ? static_cast<int32_t>(word) : largest;
    return largest;
}

template <uint32_t Width>
LAMPO_DEVICE int32_t largest_word(const Cells<Width> &cells) {
    int32_t largest = 0;
    LAMPO_UNROLL
    for (const Cell &cell : cells.of)
        largest = largest_word(cell, largest);
    return largest;
}

// Sets of ranks are bit masks.
LAMPO_DEVICE bool has_rank(uint32_t ranks, uint32_t rank) {
    return (ranks & (1U << rank)) != 0;
}

// Calls visit(i, cells[i]) for each bit i of `chosen`. The loop stays rolled, to keep a rare path
// short, so the cells go round: an array that is indexed at run time would go to memory.
template <uint32_t Count, typename Visit>
LAMPO_DEVICE void visit_slowly(Cell (&cells)[Count], uint32_t chosen, Visit visit) {
    LAMPO_NO_UNROLL
    for (uint32_t i = 0; i < Count; i++) {
        Cell cell = cells[0];
        if (has_rank(chosen, i))
            visit(i, cell);
        LAMPO_UNROLL
        for (uint32_t next = 1; next < Count; next++)
            cells[next - 1] = cells[next];
        cells[Count - 1] = cell;
    }
}

LAMPO_DEVICE uint32_t mark_for(const Cell &cell) {
    uint32_t mark = kMarkPresent;
    LAMPO_UNROLL
    for (uint32_t i = 0; i < 4; i++)
        mark |= uint32_t{cell.word[i] == kEmptyWord} << i;
    return mark;
}

LAMPO_DEVICE Cell restored(Cell cell, uint32_t mark) {
    LAMPO_UNROLL
    for (uint32_t i = 0; i < 4; i++)
        cell.word[i] += (mark >> i) & 1;
    return cell;
}

// Stores the cell's mark, if it needs one, at `mark + r * stride` for each rank r of `receivers`.
LAMPO_COLD Cell escape(Cell cell, char *mark, uint32_t stride, uint32_t receivers) {
    if (largest_word(cell) < kEscapeWord)
        return cell;
    LAMPO_NO_UNROLL
    for (; receivers != 0; receivers &= receivers - 1)
        store_u8(mark + uint64_t{lowest_bit(receivers)} * stride, mark_for(cell));
    LAMPO_UNROLL
    for (uint32_t &word : cell.word)
        word -= word == kEmptyWord;
    return cell;
}

LAMPO_COLD Cell unescape(Cell cell, char *mark, lampo_peers peers, uint32_t source) {
    if (largest_word(cell) < kEscapeWord)
        return cell;
    uint32_t were_empty = 0;
    for (Patience patience; (were_empty = load_u8(mark)) == 0;)
        if (patience.exhausted(peers, [&] { return source; }))
            stop_dead(own_header(peers));
    store_u8(mark, 0);
    return restored(cell, were_empty);
}

LAMPO_COLD uint32_t first_missing(const char *slot, uint32_t sources) {
    LAMPO_NO_UNROLL
    for (; sources != 0; sources &= sources - 1)
        if (largest_word(load_cell(slot + lowest_bit(sources) * size_t{LAMPO_TILE_BYTES})) ==
            kEmptyWord)
            return lowest_bit(sources);
    return kNoRank;
}
