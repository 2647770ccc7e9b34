// Everything that kernels ask of the hardware. The simulator swaps this one header.
#pragma once

#include <stdint.h>

#define LAMPO_DEVICE __device__ __forceinline__
// For rare paths, which would otherwise be copied into every unrolled loop.
#define LAMPO_COLD static __device__ __noinline__
#define LAMPO_UNROLL _Pragma("unroll")
#define LAMPO_NO_UNROLL _Pragma("unroll 1")
// Opens a kernel's definition; its body sees `args`.
#define LAMPO_KERNEL(name, Args)                                         \
    extern "C" __global__ void __launch_bounds__(LAMPO_BLOCK_THREADS, 1) \
        lampo_##name(const __grid_constant__ Args args)

struct alignas(16) Cell {
    uint32_t word[4];
};

// Grids and blocks have one dimension. A block's width is a multiple of the warp size.
LAMPO_DEVICE uint32_t thread_column() {
    return threadIdx.x;
}
LAMPO_DEVICE uint32_t block_width() {
    return blockDim.x;
}
LAMPO_DEVICE uint32_t block_index() {
    return blockIdx.x;
}

LAMPO_DEVICE uint32_t grid_blocks() {
    return gridDim.x;
}

// Hides where a value came from, so that the compiler holds it in a register instead of working it
// out again, or in a longer way.
LAMPO_DEVICE uint32_t held(uint32_t value) {
    asm volatile("" : "+r"(value));
    return value;
}

LAMPO_DEVICE char *held(char *address) {
    asm volatile("" : "+l"(address));
    return address;
}

// Part of the kernel's argument, to be read as ordinary memory. Lanes that read different places
// in the argument itself take turns.
template <typename T>
LAMPO_DEVICE const T &as_memory(const T &part) {
    return *reinterpret_cast<const T *>(held(reinterpret_cast<char *>(const_cast<T *>(&part))));
}

// Under programmatic dependent launch, no memory may be touched before this.
LAMPO_DEVICE void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    // The loop never repeats. It stops the assembler from moving the wait ahead of the address
    // arithmetic that is meant to overlap the previous kernel.
    do
        asm volatile("griddepcontrol.wait;" ::: "memory");
    while (held(blockDim.y) == 0);
#endif
}

[[noreturn]] LAMPO_DEVICE void stop_thread() {
    asm volatile("exit;");
    __builtin_unreachable();
}

LAMPO_DEVICE float inverse_root(float value) {
    return rsqrtf(value);
}

// For floats these ignore NaN, and put -0 below +0.
template <typename T>
LAMPO_DEVICE auto minimum(T a, T b) {
    return min(a, b);
}

template <typename T>
LAMPO_DEVICE auto maximum(T a, T b) {
    return max(a, b);
}

LAMPO_DEVICE uint32_t lowest_bit(uint32_t bits) {
    return __ffs(bits) - 1;
}

LAMPO_DEVICE uint32_t count_bits(uint32_t bits) {
    return __popc(bits);
}

LAMPO_DEVICE uint64_t now_ns() {
    uint64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

// Polls between looks at the abort flag: about a millisecond, since a look reads host memory and
// thousands of warps may be waiting.
constexpr uint32_t kPollsPerCheck = 2048;

// Called after each poll that found nothing. A GPU interleaves its threads by itself.
LAMPO_DEVICE void yield_thread() {}

// Threads that have stopped take no part in the operations of their warp or block.
LAMPO_DEVICE bool warp_all(bool vote) {
    return __all_sync(~0U, vote);
}
LAMPO_DEVICE uint32_t warp_votes(bool vote) {
    return __ballot_sync(~0U, vote);
}
// Lane 0's value. Knowing that all lanes share it spares the compiler code for warps that split.
LAMPO_DEVICE uint32_t warp_uniform(uint32_t value) {
    return __shfl_sync(~0U, value, 0);
}
LAMPO_DEVICE float warp_swap(float value, int lane_mask) {
    return __shfl_xor_sync(~0U, value, lane_mask);
}
LAMPO_DEVICE void warp_barrier() {
    __syncwarp();
}
LAMPO_DEVICE void block_barrier() {
    __syncthreads();
}

// Room for 64 floats, shared by the block.
LAMPO_DEVICE float *block_scratch() {
    __shared__ float scratch[64];
    return scratch;
}

// Workspace accesses are relaxed, at system scope, and order nothing. A scalar is indivisible; a
// cell is four scalars.
LAMPO_DEVICE uint32_t load_u8(const void *from) {
    uint32_t value;
    asm volatile("ld.relaxed.sys.global.u8 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
    return value;
}

LAMPO_DEVICE uint32_t load_u32(const void *from) {
    uint32_t value;
    asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
    return value;
}

LAMPO_DEVICE uint64_t load_u64(const void *from) {
    uint64_t value;
    asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(from) : "memory");
    return value;
}

LAMPO_DEVICE Cell load_cell(const void *from) {
    Cell cell;
    asm volatile("ld.relaxed.sys.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(cell.word[0]), "=r"(cell.word[1]), "=r"(cell.word[2]), "=r"(cell.word[3])
                 : "l"(from)
                 : "memory");
    return cell;
}

LAMPO_DEVICE void store_u8(void *to, uint32_t value) {
    asm volatile("st.relaxed.sys.global.u8 [%0], %1;" ::"l"(to), "r"(value) : "memory");
}

LAMPO_DEVICE void store_u32(void *to, uint32_t value) {
    asm volatile("st.relaxed.sys.global.u32 [%0], %1;" ::"l"(to), "r"(value) : "memory");
}

LAMPO_DEVICE void store_u64(void *to, uint64_t value) {
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(to), "l"(value) : "memory");
}

LAMPO_DEVICE void store_cell(void *to, Cell cell) {
    asm volatile("st.relaxed.sys.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to),
                 "r"(cell.word[0]), "r"(cell.word[1]), "r"(cell.word[2]), "r"(cell.word[3])
                 : "memory");
}

// For a word that only this GPU touches.
LAMPO_DEVICE uint64_t fetch_add(uint64_t *counter, uint64_t amount) {
    return atomicAdd(reinterpret_cast<unsigned long long *>(counter), amount);
}

// The compiler would branch around each access of an unrolled loop.
LAMPO_DEVICE void load_cell_if(uint32_t wanted, const void *from, Cell &cell) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0;"
                 "  @p ld.relaxed.sys.global.v4.u32 {%0, %1, %2, %3}, [%4]; }"
                 : "+r"(cell.word[0]), "+r"(cell.word[1]), "+r"(cell.word[2]), "+r"(cell.word[3])
                 : "l"(from), "r"(wanted)
                 : "memory");
}

LAMPO_DEVICE void store_cell_if(uint32_t wanted, void *to, Cell cell) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0;"
                 "  @p st.relaxed.sys.global.v4.u32 [%0], {%1, %2, %3, %4}; }" ::"l"(to),
                 "r"(cell.word[0]), "r"(cell.word[1]), "r"(cell.word[2]), "r"(cell.word[3]),
                 "r"(wanted)
                 : "memory");
}

// Four operations that change nothing hide that the words are equal and constant. The assembler
// would otherwise build the cell afresh for each store.
LAMPO_DEVICE Cell filled_cell(uint32_t word) {
    const uint32_t zero = held(threadIdx.y);
    return {{held(word + zero), held(word - zero), held(word | zero), held(word ^ zero)}};
}

// Plain accesses to the caller's buffers, with no branch around them.
LAMPO_DEVICE void read_word_if(uint32_t wanted, const void *from, uint32_t &word) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u32 %0, [%1]; }"
                 : "+r"(word)
                 : "l"(from), "r"(wanted)
                 : "memory");
}

LAMPO_DEVICE void write_word_if(uint32_t wanted, void *to, uint32_t word) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p st.global.u32 [%0], %1; }" ::"l"(to),
                 "r"(word), "r"(wanted)
                 : "memory");
}

// A plain store, for memory that no peer touches before the kernel has ended.
LAMPO_DEVICE void write_cell_if(uint32_t wanted, void *to, Cell cell) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0;"
                 "  @p st.global.v4.u32 [%0], {%1, %2, %3, %4}; }" ::"l"(to),
                 "r"(cell.word[0]), "r"(cell.word[1]), "r"(cell.word[2]), "r"(cell.word[3]),
                 "r"(wanted)
                 : "memory");
}

// The only access allowed to a multicast address. PTX offers 16 bytes only as floats; a store
// keeps their bits.
LAMPO_DEVICE void multicast_cell(void *to, Cell cell) {
#if __CUDA_ARCH__ >= 900
    asm volatile("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to),
                 "r"(cell.word[0]), "r"(cell.word[1]), "r"(cell.word[2]), "r"(cell.word[3])
                 : "memory");
#endif
}

// A whole warp calls these together, on 512 contiguous, aligned bytes. The cells of each eight
// lanes form a 128-byte line, which NVLink and a GPU's own L2 keep whole.
LAMPO_DEVICE void store_line(void *to, Cell cell) {
    __syncwarp();
    store_cell(to, cell);
}

LAMPO_DEVICE Cell load_line(const void *from) {
    __syncwarp();
    return load_cell(from);
}
