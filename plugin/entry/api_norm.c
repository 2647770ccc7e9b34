/* lampoAllReduceRmsNorm. */
#include "entry/api.h"
#include "route/span.h"

#include <math.h>
#include <sys/param.h>

enum { CELL_ELEMENTS = LAMPO_CELL_BYTES / 2 };

_Static_assert(LAMPO_MAX_HIDDEN == LAMPO_ROW_TILES * LAMPO_WARP * CELL_ELEMENTS,
               "a block takes a row");

struct request {
    struct lampo_call call;
    struct lampo_norm norm;
};

static bool outputs_overlap(const struct lampo_norm *norm) {
    size_t row = (size_t)norm->row_cells * LAMPO_CELL_BYTES;
    size_t all = row * norm->rows;
    struct lampo_span outputs[] = {lampo_span_of(norm->norm_out, all),
                                   lampo_span_of(norm->residual_out, all)};
    struct lampo_span twins[] = {lampo_span_of(norm->input, all),
                                 lampo_span_of(norm->residual, all)};
    for (int i = 0; i < 2; i++)
        if (lampo_spans_overlap(outputs[i], twins[1 - i]) ||
            lampo_spans_overlap(outputs[i], lampo_span_of(norm->weight, row)) ||
            (outputs[i].start != twins[i].start && lampo_spans_overlap(outputs[i], twins[i])))
            return true;
    return lampo_spans_overlap(outputs[0], outputs[1]);
}

static const char *fault(const struct lampo_norm *norm, size_t tokens, size_t hidden,
                         ncclDataType_t type) {
    const void *buffers[] = {norm->input, norm->residual, norm->weight, norm->norm_out,
                             norm->residual_out};
    if (type != ncclBfloat16 && type != ncclFloat16)
        return "the type must be ncclBfloat16 or ncclFloat16";
    if (hidden == 0 || hidden % CELL_ELEMENTS != 0 || hidden > LAMPO_MAX_HIDDEN)
        return "hidden must be a multiple of 8, from 8 to 16384";
    if (tokens > INT32_MAX)
        return "tokens must be less than 2^31";
    if (!isfinite(norm->epsilon) || norm->epsilon < 0)
        return "epsilon must be finite and not negative";
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers && tokens > 0; i++)
        if (!buffers[i] || (uintptr_t)buffers[i] % LAMPO_CELL_BYTES != 0)
            return "every buffer must be 16-byte aligned, and not NULL";
    return tokens > 0 && outputs_overlap(norm)
               ? "normOut may overlap only input, and residualOut only residual, and then exactly"
               : NULL;
}

/* The all-reduce leaves its sums in normOut, where the norm reads and replaces them. */
static ncclResult_t reduce_then_normalise(const struct lampo_target *target,
                                          const struct lampo_gpu *gpu, void *argument) {
    struct request *request = argument;
    ncclResult_t result = lampo_target_issue(target, &request->call);
    if (result != ncclSuccess)
        return result;
    request->norm.input = request->norm.norm_out;
    enum lampo_kernel kernel =
        request->call.type == ncclFloat16 ? LAMPO_KERNEL_rmsnorm_f16 : LAMPO_KERNEL_rmsnorm_bf16;
    struct lampo_grid grid = {request->norm.rows,
                              MIN(request->norm.row_tiles * LAMPO_WARP, LAMPO_BLOCK_THREADS)};
    return lampo_api_cuda(
        lampo_gpu_launch(gpu, kernel, grid, &request->norm, request->call.stream));
}

static ncclResult_t run(const struct lampo_target *target, struct request *request) {
    lampoPath_t path = lampo_target_path(target, &request->call);
    if (path == lampoPathNccl || !lampo_norm_fuses(&target->comm->resources->layout,
                                                   target->comm->ranks, path, &request->norm))
        return lampo_target_on_gpu(target, reduce_then_normalise, request);
    request->call.norm = &request->norm;
    return lampo_target_issue(target, &request->call);
}

ncclResult_t lampoAllReduceRmsNorm(const void *input, const void *residual, const void *weight,
                                   void *normOut, void *residualOut, size_t tokens, size_t hidden,
                                   float epsilon, ncclDataType_t type, ncclComm_t comm,
                                   cudaStream_t stream) {
    struct request request = {
        .call = {.op = lampoOpAllReduceRmsNorm,
                 .send = input,
                 .recv = normOut,
                 .count = tokens * hidden,
                 .type = type,
                 .reduction = ncclSum,
                 .stream = stream},
        .norm = {.input = input,
                 .residual = residual,
                 .weight = weight,
                 .norm_out = normOut,
                 .residual_out = residualOut,
                 .rows = tokens,
                 .row_cells = hidden / CELL_ELEMENTS,
                 .row_tiles = lampo_divide_up(hidden / CELL_ELEMENTS, LAMPO_WARP),
                 .epsilon = epsilon}};
    const char *why = fault(&request.norm, tokens, hidden, type);
    if (why)
        return lampo_api_fail(ncclInvalidArgument, "%s: %s", __func__, why);
    request.norm.inverse_hidden = 1.0F / (float)hidden;
    struct lampo_target target;
    ncclResult_t result = lampo_target_open_collective(&target, __func__, comm);
    if (result != ncclSuccess)
        return result;
    if (tokens > 0)
        result = run(&target, &request);
    lampo_target_close(&target);
    return result;
}
