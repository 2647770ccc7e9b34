#include "comm/launch.h"

#include <sys/param.h>

/* These three functions follow the order of the names in kernels/list.h. */
enum { WIDTHS = 3 };

static int width_index(uint32_t ranks) {
    return (ranks > 2) + (ranks > 4);
}

/* 0 for the form that takes anything. */
static int form_index(lampoOp_t op, const struct lampo_collective *piece) {
    static const ncclDataType_t specialised[] = {ncclFloat32, ncclFloat16, ncclBfloat16};
    uintptr_t bits =
        (uintptr_t)piece->input | (uintptr_t)piece->output | piece->share_stride | piece->bytes;
    if (bits % LAMPO_CELL_BYTES != 0)
        return 0;
    if (!lampo_op_reduces(op))
        return 1;
    for (int i = 0; i < 3; i++)
        if (piece->type == specialised[i] && piece->reduction == ncclSum)
            return 1 + i;
    return 0;
}

static enum lampo_kernel first_kernel_of(lampoOp_t op, lampoPath_t path) {
    switch (op) {
    case lampoOpAllGather:
        return LAMPO_KERNEL_all_gather_any_x2;
    case lampoOpBroadcast:
        return LAMPO_KERNEL_broadcast_any_x2;
    case lampoOpReduceScatter:
        return LAMPO_KERNEL_reduce_scatter_any_x2;
    case lampoOpReduce:
        return LAMPO_KERNEL_reduce_any_x2;
    default:
        return path == lampoPathOneShot ? LAMPO_KERNEL_all_reduce_oneshot_any_x2
                                        : LAMPO_KERNEL_all_reduce_twoshot_any_x2;
    }
}

static CUresult launch_fused_norm(const struct lampo_launcher *launcher,
                                  const struct lampo_call *call, lampoPath_t path) {
    const struct lampo_resources *resources = launcher->resources;
    struct lampo_fused_norm_args args = {resources->peers, resources->slots, *call->norm,
                                         lampo_divide_up(1 << 20, call->norm->row_tiles)};
    enum lampo_kernel kernel = path == lampoPathOneShot
                                   ? LAMPO_KERNEL_all_reduce_rmsnorm_oneshot_f16_x2
                                   : LAMPO_KERNEL_all_reduce_rmsnorm_twoshot_f16_x2;
    kernel += (call->type == ncclBfloat16) * WIDTHS + width_index(resources->peers.ranks);
    uint32_t cells = args.norm.rows * args.norm.row_tiles * LAMPO_WARP;
    struct lampo_grid grid = lampo_grid_for_cells(&resources->layout, cells);
    return lampo_launch(launcher, kernel, grid, &args);
}

/* The piece of `bytes` that starts `done` into each part, cut into `shares`. */
static struct lampo_collective piece_of(const struct lampo_call *call, uint64_t done,
                                        uint32_t bytes, uint32_t shares) {
    /* Off the root, one of a rooted call's buffers may be NULL. */
    return (struct lampo_collective){
        .input = call->send ? (const char *)call->send + done : NULL,
        .output = call->recv ? (char *)call->recv + done : NULL,
        .share_stride = lampo_op_has_parts(call->op) ? lampo_part_bytes(call) : 0,
        .bytes = bytes,
        .cells = lampo_divide_up(bytes, (uint64_t)shares * LAMPO_TILE_BYTES) * LAMPO_WARP,
        .type = call->type,
        .reduction = call->reduction,
        .root = call->root};
}

static struct lampo_slots deep_slots(const struct lampo_resources *resources) {
    struct lampo_slots slots = resources->slots;
    slots.rotas -= resources->layout.deep_tiles;
    return slots;
}

/* A call that is larger than the slots goes in pieces: a kernel boundary lies between rounds. */
static CUresult launch_piece(const struct lampo_launcher *launcher, const struct lampo_call *call,
                             lampoPath_t path) {
    const struct lampo_resources *resources = launcher->resources;
    uint64_t shares = path == lampoPathTwoShot ? resources->peers.ranks : 1;
    uint64_t done = *launcher->progress;
    uint64_t left = lampo_part_bytes(call) - done;
    uint64_t bytes = MIN(left, resources->layout.slot_tiles * shares * LAMPO_TILE_BYTES);
    if (bytes == 0)
        return CUDA_SUCCESS;
    struct lampo_collective_args args = {resources->peers, resources->slots,
                                         piece_of(call, done, bytes, shares)};
    if (lampo_is_deep(&resources->layout, path, args.call.cells / LAMPO_WARP))
        args.slots = deep_slots(resources);
    *launcher->progress = bytes < left ? done + bytes : 0;
    enum lampo_kernel kernel = first_kernel_of(call->op, path) +
                               form_index(call->op, &args.call) * WIDTHS +
                               width_index(args.peers.ranks);
    return lampo_launch(launcher, kernel, lampo_grid_for_cells(&resources->layout, args.call.cells),
                        &args);
}

CUresult lampo_launch_collective(const struct lampo_launcher *launcher,
                                 const struct lampo_call *call, lampoPath_t path) {
    if (call->shape)
        return lampo_launch_strided(launcher, call->shape);
    return call->norm ? launch_fused_norm(launcher, call, path)
                      : launch_piece(launcher, call, path);
}

CUresult lampo_launch_list(const struct lampo_launcher *launcher,
                           const struct lampo_call_list *list) {
    const struct lampo_resources *resources = launcher->resources;
    struct lampo_call_list_args args = {.peers = resources->peers, .slots = deep_slots(resources)};
    for (uint32_t i = 0, warps = 0; i < list->count; warps += args.warps[i++].count) {
        const struct lampo_call *call = list->calls[i];
        uint32_t bytes = lampo_part_bytes(call);
        args.warps[i] = (struct lampo_warp_range){warps, lampo_divide_up(bytes, LAMPO_TILE_BYTES)};
        args.calls[i] = (struct lampo_listed_call){call->send, call->recv,      bytes,     call->op,
                                                   call->type, call->reduction, call->root};
    }
    return lampo_launch(launcher, LAMPO_KERNEL_collective_list_x2 + width_index(args.peers.ranks),
                        lampo_grid_for_cells(&resources->layout, list->tiles * LAMPO_WARP), &args);
}
