/* Every kernel, once. A kernel's name is "lampo_" followed by its entry here. */
#ifndef LAMPO_KERNELS_LIST_H
#define LAMPO_KERNELS_LIST_H

/* A kernel ending in _xN keeps one cell of each of up to N ranks in registers. */
#define LAMPO_WIDTHS(X, name) X(name##_x2) X(name##_x4) X(name##_x8)

/* The _any kernels take every type, operator, alignment and length. The others take only whole,
 * aligned cells, and of reductions only float sums. */
#define LAMPO_COPIERS(X, name) LAMPO_WIDTHS(X, name##_any) LAMPO_WIDTHS(X, name)
#define LAMPO_REDUCERS(X, name)     \
    LAMPO_WIDTHS(X, name##_any)     \
    LAMPO_WIDTHS(X, name##_sum_f32) \
    LAMPO_WIDTHS(X, name##_sum_f16) \
    LAMPO_WIDTHS(X, name##_sum_bf16)

#define LAMPO_NORM_TYPES(X, name) LAMPO_WIDTHS(X, name##_f16) LAMPO_WIDTHS(X, name##_bf16)

/* Ragged kernels take any alignment and length. Batched ones keep several chunks in flight. */
#define LAMPO_FIFO_FORMS(X, name) \
    X(name) X(name##_batched) X(name##_ragged) X(name##_ragged_batched)

#define LAMPO_KERNELS(X)                            \
    LAMPO_REDUCERS(X, all_reduce_oneshot)           \
    LAMPO_REDUCERS(X, all_reduce_twoshot)           \
    LAMPO_REDUCERS(X, reduce_scatter)               \
    LAMPO_REDUCERS(X, reduce)                       \
    LAMPO_COPIERS(X, all_gather)                    \
    LAMPO_COPIERS(X, broadcast)                     \
    LAMPO_WIDTHS(X, collective_list)                \
    LAMPO_FIFO_FORMS(X, messages)                   \
    X(messages_long_list)                           \
    LAMPO_FIFO_FORMS(X, all_to_all_strided)         \
    X(pack_strided)                                 \
    LAMPO_NORM_TYPES(X, all_reduce_rmsnorm_oneshot) \
    LAMPO_NORM_TYPES(X, all_reduce_rmsnorm_twoshot) \
    X(rmsnorm_f16)                                  \
    X(rmsnorm_bf16)                                 \
    X(probe)

#define LAMPO_KERNEL_ID(name) LAMPO_KERNEL_##name,
enum lampo_kernel { LAMPO_KERNELS(LAMPO_KERNEL_ID) LAMPO_KERNEL_COUNT };
#undef LAMPO_KERNEL_ID

#endif
