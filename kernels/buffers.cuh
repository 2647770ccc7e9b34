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

// An offset past the end of every buffer, where a unit reads as zeros and ignores writes.
constexpr uint32_t kNowhere = ~0U;

// `bytes` at `data`, and optionally as many again every `stride`.
template <typename Unit>
class Buffer {
  public:
    LAMPO_DEVICE Buffer(const char *data, uint32_t bytes, uint64_t stride = 0)
        : data_(const_cast<char *>(data)), stride_(stride), bytes_(bytes) {
        const bool aligned = (reinterpret_cast<uintptr_t>(data) | stride) % sizeof(Unit) == 0;
        whole_bytes_ = aligned ? bytes - bytes % sizeof(Unit) : 0;
    }

    // For one that is known to be whole, aligned units.
    static LAMPO_DEVICE Buffer whole(const char *data, uint32_t bytes, uint64_t stride) {
        return Buffer(data, bytes, bytes, stride);
    }

    LAMPO_DEVICE bool is_regular() const {
        return whole_bytes_ == bytes_;
    }

    LAMPO_DEVICE Position at(uint32_t offset, uint32_t part = 0, bool wanted = true) const {
        return {data_ + offset + part * stride_, wanted ? offset : kNowhere, whole_bytes_, bytes_};
    }

  private:
    LAMPO_DEVICE Buffer(const char *data, uint32_t bytes, uint32_t whole_bytes, uint64_t stride)
        : data_(const_cast<char *>(data)), stride_(stride), bytes_(bytes),
          whole_bytes_(whole_bytes) {}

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

// Reads units[i] from locate(i). `regular` promises that none is ragged.
template <typename Unit, uint32_t Count, typename Locate>
LAMPO_DEVICE void read_units(Unit (&units)[Count], bool regular, Locate locate) {
    for_positions<Count>(locate, [&](uint32_t i, Position at) {
        units[i] = at.is_whole() ? *reinterpret_cast<const Unit *>(at.address) : Unit{};
    });
    if (regular)
        return;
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

template <typename Unit, uint32_t Count, typename Locate>
LAMPO_DEVICE void write_units(const Unit (&units)[Count], bool regular, Locate locate) {
    for_positions<Count>(locate, [&](uint32_t i, Position at) {
        if (at.is_whole())
            *reinterpret_cast<Unit *>(at.address) = units[i];
    });
    if (regular)
        return;
    for_positions<Count>(locate, [&](uint32_t i, Position at) {
        if (at.is_ragged())
            write_ragged(at.address, at.left(sizeof(Unit)), units[i]);
    });
}
