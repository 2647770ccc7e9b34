// Set-up's write-and-check: drivers advertise mappings that do not work.
#pragma once

#include "workspace.cuh"

LAMPO_KERNEL(probe, lampo_probe_args) {
    const lampo_peers &peers = args.peers;
    const Cell cell = {{args.value, args.value, args.value, args.value}};
    const uint32_t peer = thread_column();
    await_previous_kernel();
    if (args.multicast && peer == 0)
        multicast_cell(reinterpret_cast<lampo_header *>(args.multicast)->probe[1][peers.rank],
                       cell);
    if (!args.multicast && peer < peers.ranks)
        store_cell(header_of(peers, peer)->probe[0][peers.rank], cell);
}
