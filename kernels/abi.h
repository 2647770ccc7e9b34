/* What host code and kernels agree on: the workspace's layout and each kernel's arguments. */
#ifndef LAMPO_KERNELS_ABI_H
#define LAMPO_KERNELS_ABI_H

#include <stdint.h>

enum {
    LAMPO_MAX_RANKS = 8,
    LAMPO_WARP = 32,
    LAMPO_BLOCK_THREADS = 512,
    LAMPO_MAX_BLOCKS = 128,
    LAMPO_CELL_BYTES = 16,                            /* What one thread moves at a time. */
    LAMPO_TILE_BYTES = LAMPO_CELL_BYTES * LAMPO_WARP, /* What one warp moves at a time. */
    LAMPO_CHUNK_BYTES = 480,                          /* The data in a tile of four LL128 lines. */
    LAMPO_LISTED_CALLS = LAMPO_WARP, /* The most collectives that share a launch. */
    LAMPO_MAX_CHANNELS = 256,
    LAMPO_MAX_ROUTES = 2 * (LAMPO_MAX_RANKS - 1) + 1, /* Each peer both ways, and the local copy. */
    LAMPO_LONG_LIST = 10 * LAMPO_MAX_ROUTES,
    LAMPO_STRIDED_FIELDS = 4,
    LAMPO_ROW_TILES = 64,    /* In the longest row of a norm. */
    LAMPO_FUSED_TILES = 2048 /* In the largest norm that is fused with its all-reduce. */
};

/* A word of a slot that nothing has been sent to. */
#define LAMPO_EMPTY_WORD 0x7FFFFFFFU

/* Why kernels have stopped waiting: 0 while they have not. */
enum { LAMPO_ABORTED = 1, LAMPO_TIMED_OUT /* Plus the rank that was awaited. */ };

/* Pinned host memory: how the host and a running kernel reach each other. */
struct lampo_status {
    uint32_t abort;   /* Set by the host. */
    uint32_t gave_up; /* A copy of `dead`, set by the first kernel that it stops. */
};

struct lampo_control {
    struct lampo_status *status;
    uint64_t timeout_ns; /* 0 waits for ever. */
    uint32_t dead;       /* Set for good once a kernel has given up, to the reason. */
};

/* Counts of chunks on one channel between this rank and one peer. */
struct lampo_counters {
    uint64_t sent;
    uint64_t credit; /* The peer's `received`, stored here by the peer. */
    uint64_t received;
    uint64_t unused;
};

/* The start of each rank's workspace; struct lampo_layout says what follows. Set-up fills
 * `counters` with ones, so that every run crosses their wrap at once; `squares`, the slots and the
 * rings with LAMPO_EMPTY_WORD; each rota with its own values; and all else with zeros. */
struct lampo_header {
    struct lampo_control control;
    char control_padding[LAMPO_TILE_BYTES - sizeof(struct lampo_control)];
    uint32_t probe[4][LAMPO_MAX_RANKS][4]; /* [by peer store: 0, by multicast: 1][sender] */
    struct lampo_counters counters[LAMPO_MAX_RANKS][LAMPO_MAX_CHANNELS];
    uint32_t squares[LAMPO_FUSED_TILES][LAMPO_ROW_TILES]; /* The fused norm's mailboxes. */
};

/* A tile's buffers, as offsets in a workspace. Calls take turns at those from `first` up to `end`.
 * The one at `end` is for two-shot's second stage, except in deep tiles. */
struct lampo_rota {
    uint32_t turn;
    uint32_t arrivals; /* Of the calls that share a launch; 0 between launches. */
    uint32_t first;
    uint32_t end;
};

/* One rank's view of its communicator. */
struct lampo_peers {
    char *own;  /* This rank's workspace. */
    char *base; /* Rank r's is mapped at base + r * stride. */
    uint32_t stride;
    uint16_t rank;
    uint16_t ranks;
};

/* One rank's view of the slots, worked out by the host because every instruction of a small kernel
 * counts. Sets of ranks are bit masks. Adding a buffer's offset to a box gives a slot in it. */
struct lampo_slots {
    char *inbox;     /* For what rank 0 sends here. Those of the other ranks follow, a tile each. */
    char *outbox;    /* For what this rank sends to rank 0. */
    char *multicast; /* For what it sends to all ranks at once, or NULL. */
    struct lampo_rota *rotas; /* Of the tiles that the launch uses. */
    uint32_t others;
    uint32_t audience; /* Where a send to all lands: a multicast store reaches its sender too. */
    uint16_t direct;   /* Those of them that need a store each. */
    uint16_t buffer_bytes;
    uint32_t marks; /* Offset of the escape marks: a byte for each cell of the workspace. */
};

struct lampo_rings {
    uint32_t offset;
    uint32_t channels; /* For each ordered pair of ranks. */
    uint32_t depth;    /* Chunks that a channel holds: a power of two. */
};

/* The values are NCCL's. */
enum lampo_type {
    LAMPO_I8,
    LAMPO_U8,
    LAMPO_I32,
    LAMPO_U32,
    LAMPO_I64,
    LAMPO_U64,
    LAMPO_F16,
    LAMPO_F32,
    LAMPO_F64,
    LAMPO_BF16,
    LAMPO_E4M3,
    LAMPO_E5M2,
    LAMPO_TYPES
};
enum lampo_reduction { LAMPO_SUM, LAMPO_PROD, LAMPO_MAX, LAMPO_MIN, LAMPO_AVG, LAMPO_REDUCTIONS };

/* The values are those of lampo.h's operations. */
enum lampo_pattern {
    LAMPO_ALL_REDUCE,
    LAMPO_ALL_GATHER,
    LAMPO_REDUCE_SCATTER,
    LAMPO_BROADCAST,
    LAMPO_REDUCE
};

struct lampo_collective {
    const char *input;
    char *output;
    uint64_t share_stride; /* From one rank's part to the next, in a buffer that holds all. */
    uint32_t bytes;        /* Of one rank's part; for an all-reduce, of the whole. */
    uint32_t cells;        /* Of each slot that it uses. Whole tiles. */
    uint8_t type;
    uint8_t reduction;
    uint8_t root;
};

struct lampo_collective_args {
    struct lampo_peers peers;
    struct lampo_slots slots;
    struct lampo_collective call;
};

struct lampo_listed_call {
    const char *input;
    char *output;
    uint32_t bytes; /* Of one rank's part. */
    uint8_t pattern;
    uint8_t type;
    uint8_t reduction;
    uint8_t root;
};

/* The warps of the grid that take a call, a tile each. None, past the last call. */
struct __attribute__((aligned(4))) lampo_warp_range {
    uint16_t first;
    uint16_t count;
};

struct lampo_call_list_args {
    struct lampo_peers peers;
    struct lampo_slots slots;
    struct lampo_warp_range warps[LAMPO_LISTED_CALLS];
    struct lampo_listed_call calls[LAMPO_LISTED_CALLS];
};

enum lampo_direction { LAMPO_SEND, LAMPO_RECEIVE, LAMPO_COPY };

struct lampo_message {
    const char *from; /* Unused in a receive. */
    char *to;         /* Unused in a send. */
    uint32_t bytes;
    uint16_t peer;
    uint16_t direction;
};

/* Warp w takes channel w / routes of route w % routes. Route r's messages are r, r + routes, … */
struct lampo_message_list {
    struct lampo_peers peers;
    struct lampo_rings rings;
    uint16_t routes;
    uint16_t count;
};
struct lampo_short_list_args {
    struct lampo_message_list list;
    struct lampo_message messages[LAMPO_MAX_ROUTES];
};
struct lampo_long_list_args {
    struct lampo_message_list list;
    struct lampo_message messages[LAMPO_LONG_LIST];
};

struct lampo_strided_tensor {
    char *data;
    uint64_t entry_stride;
    uint64_t peer_stride;
};

/* On the wire an entry is its fields' rows in order, each padded to whole 8-byte words. */
struct lampo_strided_shape {
    struct lampo_strided_tensor send[LAMPO_STRIDED_FIELDS];
    struct lampo_strided_tensor recv[LAMPO_STRIDED_FIELDS];
    uint32_t row_bytes[LAMPO_STRIDED_FIELDS];
    uint32_t row_start[LAMPO_STRIDED_FIELDS]; /* In an entry; entry_bytes for an unused field. */
    uint64_t entries_per_byte; /* 2^64 / entry_bytes, rounded up: exact for 32-bit offsets. */
    uint32_t entry_bytes;
    uint32_t bytes;   /* For one peer. */
    uint32_t regular; /* Every row is whole, aligned words. */
};

struct lampo_strided_args {
    struct lampo_peers peers;
    struct lampo_rings rings;
    struct lampo_strided_shape shape;
};

struct lampo_pack_args {
    struct lampo_strided_shape shape;
    char *packed; /* shape.bytes for each peer. */
    uint32_t ranks;
    uint32_t unpack;
};

struct lampo_norm {
    const char *input;
    const char *residual;
    const char *weight;
    char *norm_out;
    char *residual_out;
    uint32_t rows;
    uint32_t row_cells;
    uint32_t row_tiles;
    float inverse_hidden;
    float epsilon;
};

struct lampo_fused_norm_args {
    struct lampo_peers peers;
    struct lampo_slots slots;
    struct lampo_norm norm;
    /* 2^20 / norm.row_tiles, rounded up: a division costs 20 instructions. */
    uint32_t rows_per_tile;
};

/* Thread r of one warp stores `value` in rank r's probe[0][rank]; or, where `multicast` is
 * set, thread 0 stores it in every rank's probe[1][rank]. */
struct lampo_probe_args {
    struct lampo_peers peers;
    char *multicast; /* All workspaces at once. */
    uint32_t value;  /* Goes into all four words. */
};

#endif
