// Where a thread is in its grid, and where things are in the ranks' workspaces.
#pragma once

#include "abi.h"
#include "primitives.cuh"

LAMPO_DEVICE uint32_t grid_column() {
    return block_index() * block_width() + thread_column();
}
LAMPO_DEVICE uint32_t warp_lane() {
    return thread_column() % LAMPO_WARP;
}

LAMPO_DEVICE char *workspace_of(const lampo_peers &peers, uint32_t rank) {
    return peers.base + uint64_t{rank} * peers.stride;
}

LAMPO_DEVICE lampo_header *header_of(const lampo_peers &peers, uint32_t rank) {
    return reinterpret_cast<lampo_header *>(workspace_of(peers, rank));
}

LAMPO_DEVICE lampo_header *own_header(const lampo_peers &peers) {
    return reinterpret_cast<lampo_header *>(peers.own);
}
