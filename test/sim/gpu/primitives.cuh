// Takes the place of kernels/hardware/primitives.cuh, which says what each name means.
#pragma once

#include "thread.h"

#include <cmath>

#define LAMPO_DEVICE inline
#define LAMPO_COLD inline
#define LAMPO_UNROLL
#define LAMPO_NO_UNROLL
#define LAMPO_KERNEL(name, Args)                                                     \
    static void lampo_##name(const Args &args);                                      \
    __attribute__((constructor)) static void register_##name() {                     \
        sim_register_kernel(                                                         \
            "lampo_" #name, LAMPO_BLOCK_THREADS, sizeof(Args),                       \
            [](const void *any) { lampo_##name(*static_cast<const Args *>(any)); }); \
    }                                                                                \
    static void lampo_##name(const Args &args)

constexpr uint32_t kPollsPerCheck = SIM_POLLS_PER_CHECK;

struct alignas(16) Cell {
    uint32_t word[4];
};

inline uint32_t thread_column() {
    return sim_position->column;
}
inline uint32_t block_width() {
    return sim_position->width;
}
inline uint32_t block_index() {
    return sim_position->block;
}
inline uint32_t grid_blocks() {
    return sim_position->blocks;
}

inline void await_previous_kernel() {
    sim_position->awaited_previous_kernel = true;
}

[[noreturn]] inline void stop_thread() {
    sim_stop_thread();
    __builtin_unreachable();
}

inline float inverse_root(float value) {
    return 1 / std::sqrt(value);
}

// The host's own leave the order of zeros open.
template <typename T>
bool precedes(T a, T b) {
    return a < b || (a == b && std::signbit(a) && !std::signbit(b));
}

template <typename T>
T minimum(T a, T b) {
    return std::isnan(a) || precedes(b, a) ? b : a;
}

template <typename T>
T maximum(T a, T b) {
    return std::isnan(a) || precedes(a, b) ? b : a;
}

inline uint32_t lowest_bit(uint32_t bits) {
    return __builtin_ffs(static_cast<int>(bits)) - 1;
}

inline uint32_t count_bits(uint32_t bits) {
    return __builtin_popcount(bits);
}

template <typename T>
inline T held(T value) {
    return value;
}

template <typename T>
const T &as_memory(const T &part) {
    return part;
}

inline uint64_t now_ns() {
    return sim_now_ns();
}

inline void yield_thread() {
    sim_yield_thread();
}

inline bool warp_all(bool vote) {
    return sim_warp_votes(!vote) == 0;
}
inline uint32_t warp_votes(bool vote) {
    return sim_warp_votes(vote);
}
inline uint32_t warp_uniform(uint32_t value) {
    return sim_warp_read(value, 0);
}
inline float warp_swap(float value, int lane_mask) {
    return __builtin_bit_cast(float, sim_warp_read(__builtin_bit_cast(uint32_t, value),
                                                   sim_position->column ^ lane_mask));
}
inline void warp_barrier() {
    sim_warp_votes(true);
}
inline void block_barrier() {
    sim_block_barrier();
}
inline float *block_scratch() {
    return sim_block_scratch();
}

inline uint32_t load_u8(const void *from) {
    return sim_load_scalar(from, 1);
}
inline uint32_t load_u32(const void *from) {
    return sim_load_scalar(from, 4);
}
inline uint64_t load_u64(const void *from) {
    return sim_load_scalar(from, 8);
}
inline Cell load_cell(const void *from) {
    Cell cell;
    sim_load_cell(from, &cell);
    return cell;
}

inline void store_u8(void *to, uint32_t value) {
    sim_store_scalar(to, value, 1);
}
inline void store_u32(void *to, uint32_t value) {
    sim_store_scalar(to, value, 4);
}
inline void store_u64(void *to, uint64_t value) {
    sim_store_scalar(to, value, 8);
}
inline void store_cell(void *to, Cell cell) {
    sim_store_cell(to, &cell);
}

inline uint64_t fetch_add(uint64_t *counter, uint64_t amount) {
    load_u64(counter); // For its checks.
    return __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED);
}

inline void load_cell_if(uint32_t wanted, const void *from, Cell &cell) {
    if (wanted)
        sim_load_cell(from, &cell);
}
inline void store_cell_if(uint32_t wanted, void *to, Cell cell) {
    if (wanted)
        sim_store_cell(to, &cell);
}

inline Cell filled_cell(uint32_t word) {
    return {{word, word, word, word}};
}

inline void read_word_if(uint32_t wanted, const void *from, uint32_t &word) {
    if (wanted)
        word = *static_cast<const uint32_t *>(from);
}
inline void write_word_if(uint32_t wanted, void *to, uint32_t word) {
    if (wanted)
        *static_cast<uint32_t *>(to) = word;
}

inline void write_cell_if(uint32_t wanted, void *to, Cell cell) {
    if (wanted)
        *static_cast<Cell *>(to) = cell;
}

inline void multicast_cell(void *to, Cell cell) {
    sim_multicast_cell(to, &cell);
}

inline void store_line(void *to, Cell cell) {
    sim_store_line(to, &cell);
}
inline Cell load_line(const void *from) {
    Cell cell;
    sim_load_line(from, &cell);
    return cell;
}
