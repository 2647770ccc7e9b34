// The caller's buffers, at any alignment and length. Nothing past either end is touched.
#pragma once

#include "ragged.cuh"

// Where a unit (a cell or an 8-byte word) lies in a buffer.
struct Position {
    char *address;
    uint32_t offset;
    uint32_t whole_bytes; // Units below this offset are whole and aligned.
    uint32_t bytes;

    LAMPO_DEVICE bool is_whole() const {
        return offset < whole_bytes;
    }
    LAMPO_DEVICE bool is_ragged() const {
        return offset >= whole_bytes && offset < bytes;
    }
    LAMPO_DEVICE uint32_t left(uint32_t most) const {
        return bytes - offset < most ? bytes - offset : most;
    }
};

// The largest pieces that all of a buffer's addresses and its length allow.
enum Grain { kUnits, kWords, kBytes };

// An offset past the end of every buffer, where a unit reads as zeros and ignores writes.
constexpr uint32_t kNowhere = ~0U;

// `bytes` at `data`, and optionally as many again every `stride`. A regular one is whole, aligned
// units, as the host has checked, and its kernel leaves out the code for the rest.
template <typename Unit, bool kIsRegular = false>
class Buffer {
  public:
    LAMPO_DEVICE Buffer(const char *data, uint32_t bytes, uint64_t stride = 0)
        : data_(const_cast<char *>(data)), stride_(stride), bytes_(bytes) {
        const bool aligned = (reinterpret_cast<uintptr_t>(data) | stride) % sizeof(Unit) == 0;
        whole_bytes_ = kIsRegular ? bytes : aligned ? bytes - bytes % sizeof(Unit) : 0;
    }

    LAMPO_DEVICE Grain grain() const {
        if (kIsRegular || whole_bytes_ == bytes_)
            return kUnits;
        return (reinterpret_cast<uintptr_t>(data_) | stride_ | bytes_) % 4 == 0 ? kWords : kBytes;
    }

    LAMPO_DEVICE Position at(uint32_t offset, uint32_t part = 0, bool wanted = true) const {
        return {data_ + offset + part * stride_, wanted ? offset : kNowhere, whole_bytes_, bytes_};
    }

  private:
    char *data_;
    uint64_t stride_;
    uint32_t bytes_;
    uint32_t whole_bytes_;
};

template <uint32_t Count, typename Locate, typename Visit>
LAMPO_DEVICE void for_positions(Locate locate, Visit visit) {
    LAMPO_UNROLL
    for (uint32_t i = 0; i < Count; i++)
        visit(i, locate(i));
}

// Calls visit(i, word, wanted, address) for every word; those of ragged units are wanted.
template <typename Unit, uint32_t Count, typename Locate, typename Visit>
LAMPO_DEVICE void for_ragged_words(Locate locate, Visit visit) {
    for_positions<Count>(locate, [&](uint32_t i, Position at) {
        const uint32_t left = at.is_ragged() ? at.bytes - at.offset : 0;
        LAMPO_UNROLL
        for (uint32_t word = 0; word < WordsOf<Unit>::kCount; word++)
            visit(i, word, word * 4 < left, at.address + word * size_t{4});
    });
}

template <typename Unit, uint32_t Count, typename Locate>
LAMPO_DEVICE void read_ragged_words(Unit (&units)[Count], Locate locate) {
    for_ragged_words<Unit, Count>(locate, [&](uint32_t i, uint32_t word, bool wanted, char *from) {
        auto words = bits_as<WordsOf<Unit>>(units[i]);
        read_word_if(wanted, from, words.word[word]);
        units[i] = bits_as<Unit>(words);
    });
}

template <typename Unit, uint32_t Count, typename Locate>
LAMPO_DEVICE void read_ragged_bytes(Unit (&units)[Count], Locate locate) {
    // Each call below waits for its loads, so first bring all the units into L1 at once. The bytes
    // are merged into the results only to keep these loads from being optimised away.
    uint32_t first_bytes[Count];
    for_positions<Count>(locate, [&](uint32_t i, Position at) {
        first_bytes[i] = read_if<uint8_t>(Count > 1 && at.is_ragged(), at.address);
    });
    for_positions<Count>(locate, [&](uint32_t i, Position at) {
        if (!at.is_ragged())
            return;
        auto words = bits_as<WordsOf<Unit>>(read_ragged<Unit>(at.address, at.left(sizeof(Unit))));
        words.word[0] |= first_bytes[i];
        units[i] = bits_as<Unit>(words);
    });
}

// Reads units[i] from locate(i).
template <typename Unit, uint32_t Count, typename Locate>
LAMPO_DEVICE void read_units(Unit (&units)[Count], Grain grain, Locate locate) {
    for_positions<Count>(locate, [&](uint32_t i, Position at) {
        units[i] = at.is_whole() ? *reinterpret_cast<const Unit *>(at.address) : Unit{};
    });
    if (grain == kWords)
        read_ragged_words(units, locate);
    else if (grain == kBytes)
        read_ragged_bytes(units, locate);
}

template <typename Unit, uint32_t Count, typename Locate>
LAMPO_DEVICE void write_units(const Unit (&units)[Count], Grain grain, Locate locate) {
    for_positions<Count>(locate, [&](uint32_t i, Position at) {
        if (at.is_whole())
            *reinterpret_cast<Unit *>(at.address) = units[i];
    });
    if (grain == kWords)
        for_ragged_words<Unit, Count>(
            locate, [&](uint32_t i, uint32_t word, bool wanted, char *to) {
                write_word_if(wanted, to, bits_as<WordsOf<Unit>>(units[i]).word[word]);
            });
    else if (grain == kBytes)
        for_positions<Count>(locate, [&](uint32_t i, Position at) {
            if (at.is_ragged())
                write_ragged(at.address, at.left(sizeof(Unit)), units[i]);
        });
}
