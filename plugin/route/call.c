#include "route/call.h"

_Static_assert((int)LAMPO_TYPES == ncclNumTypes && (int)LAMPO_BF16 == ncclBfloat16 &&
                   (int)LAMPO_REDUCTIONS == ncclNumOps && (int)LAMPO_MIN == ncclMin,
               "kernels take NCCL's numbers for types and operators");

_Static_assert((int)LAMPO_ALL_GATHER == lampoOpAllGather &&
                   (int)LAMPO_REDUCE_SCATTER == lampoOpReduceScatter &&
                   (int)LAMPO_BROADCAST == lampoOpBroadcast && (int)LAMPO_REDUCE == lampoOpReduce,
               "kernels take lampo.h's numbers for collectives");

const uint8_t lampo_bytes_by_type[LAMPO_TYPES] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};

const struct lampo_op_traits lampo_op_traits[lampoNumOps] = {
    [lampoOpAllReduce] = {.reduces = true},
    [lampoOpAllGather] = {.has_parts[LAMPO_RECEIVE] = true},
    [lampoOpReduceScatter] = {.has_parts[LAMPO_SEND] = true, .reduces = true},
    [lampoOpReduce] = {.reduces = true},
    [lampoOpAlltoAll] = {.has_parts = {true, true}, .is_messages = true},
    [lampoOpGather] = {.has_parts[LAMPO_RECEIVE] = true, .is_messages = true},
    [lampoOpScatter] = {.has_parts[LAMPO_SEND] = true, .is_messages = true},
    [lampoOpSend] = {.is_messages = true},
    [lampoOpRecv] = {.is_messages = true},
    [lampoOpAllReduceRmsNorm] = {.reduces = true},
    [lampoOpAlltoAllStrided] = {.has_parts = {true, true}},
};
