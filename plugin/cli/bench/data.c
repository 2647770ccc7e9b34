#include "cli/bench/data.h"

#include "cli/bench/operations.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

/* As an element of any type, the poison is far from the results. */
enum { GUARD_BYTES = 512, POISON = 0x7B, MAX_DOUBLINGS = 6, MAX_MAGNITUDE_BITS = 24 };

static const struct type *type_of(const struct data *data) {
    return &types[data->point->type];
}

struct placement data_place(const struct point *point, int rank) {
    size_t size = types[point->type].size, start = GUARD_BYTES + point->offset * size;
    size_t send_bytes = point->send_count * size, recv_bytes = point->recv_count * size;
    if (point->in_place)
        return (struct placement){start + (send_bytes < recv_bytes ? rank * send_bytes : 0),
                                  start + (recv_bytes < send_bytes ? rank * recv_bytes : 0),
                                  start + MAX(send_bytes, recv_bytes) + GUARD_BYTES};
    size_t recv = roundup(start + send_bytes, GUARD_BYTES) + start;
    return (struct placement){start, recv, recv + recv_bytes + GUARD_BYTES};
}

/* SplitMix64. */
static uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94D049BB133111EB);
    return bits ^ (bits >> 31);
}

/* The largest input for which a sum over the ranks, and a residual, stays exact. */
static uint64_t largest_input(const struct point *point) {
    const struct type *type = &types[point->type];
    int bits = type->fraction_bits ? type->fraction_bits + 1 : (int)type->size * CHAR_BIT - 2;
    return MAX((1U << MIN(bits, MAX_MAGNITUDE_BITS)) / (point->ranks + 1), 1);
}

static double draw_input(const struct point *point, int source, uint64_t random) {
    double magnitude = (double)((random >> 1) % (largest_input(point) + 1));
    if (point->reduction == ncclProd)
        magnitude = source < MAX_DOUBLINGS && (random & 2) ? 2 : 1;
    return types[point->type].is_signed && (random & 1) ? -magnitude : magnitude;
}

static double reduce(const struct data *data, int index) {
    ncclRedOp_t reduction = data->point->reduction;
    double result = data->values[0][index];
    for (int rank = 1; rank < data->point->ranks; rank++) {
        double value = data->values[rank][index];
        result = reduction == ncclProd  ? result * value
                 : reduction == ncclMax ? fmax(result, value)
                 : reduction == ncclMin ? fmin(result, value)
                                        : result + value;
    }
    return reduction == ncclAvg ? result / data->point->ranks : result;
}

static void draw_source(struct data *data, int source, uint64_t *random) {
    const struct type *type = type_of(data);
    for (int i = 0; i < PERIOD; i++) {
        uint64_t bits = next_random(random);
        if (data->point->operation->reduces) {
            data->values[source][i] =
                source == SOURCE_REDUCED ? reduce(data, i) : draw_input(data->point, source, bits);
            bits = type_encode(type, data->values[source][i]);
        }
        memcpy(data->elements[source] + i * type->size, &bits, type->size);
    }
}

static void copy_source(const struct data *data, uint8_t *to, int source, size_t from,
                        size_t count) {
    size_t size = type_of(data)->size;
    for (from %= PERIOD; count > 0; from = 0) {
        size_t run = MIN(count, PERIOD - from);
        to = mempcpy(to, data->elements[source] + from * size, run * size);
        count -= run;
    }
}

void data_input(struct data *data, size_t at, int source, size_t from, size_t count) {
    size_t offset = data->place.send + at * type_of(data)->size;
    copy_source(data, data->image + offset, source, from, count);
    copy_source(data, data->expected + offset, source, from, count);
}

void data_output(struct data *data, size_t at, int source, size_t from, size_t count) {
    size_t offset = data->place.recv + (data->outputs_passed + at) * type_of(data)->size;
    copy_source(data, data->expected + offset, source, data->inputs_passed + from, count);
}

void data_output_value(struct data *data, size_t at, double value) {
    const struct type *type = type_of(data);
    uint64_t bits = type_encode(type, value);
    memcpy(data->expected + data->place.recv + at * type->size, &bits, type->size);
}

/* A float average rounds 1 / ranks, each scaled input and each partial sum. */
static double tolerance_of_average(const struct point *point) {
    int fraction_bits = types[point->type].fraction_bits;
    if (point->reduction != ncclAvg || fraction_bits == 0 || powerof2(point->ranks))
        return 0;
    return ldexp((double)largest_input(point) * (point->ranks + 2), -fraction_bits - 1);
}

void data_prepare(struct data *data, const struct point *point, uint64_t seed) {
    data->point = point;
    data->place = data_place(point, data->rank);
    data->absolute_tolerance = tolerance_of_average(point);
    data->relative_tolerance = 0;
    data->inputs_passed = data->outputs_passed = 0;
    uint64_t random = next_random(&seed);
    for (int source = 0; source < SOURCES; source++)
        if (source < point->ranks || source >= SOURCE_COMMON)
            draw_source(data, source, &random);
    memset(data->image, POISON, data->place.end);
    memset(data->expected, POISON, data->place.end);
    data_input(data, 0, data->rank, 0, point->send_count);
    point->operation->describe(data, point, data->rank);
}

uint64_t data_element(const struct data *data, const uint8_t *image, size_t offset) {
    uint64_t bits = 0;
    memcpy(&bits, image + offset, type_of(data)->size);
    return bits;
}

static bool is_right(const struct data *data, size_t offset) {
    uint64_t found = data_element(data, data->image, offset);
    uint64_t expected = data_element(data, data->expected, offset);
    if (found == expected || !data->point->operation->reduces)
        return found == expected;
    double value = type_decode(type_of(data), expected);
    return fabs(type_decode(type_of(data), found) - value) <=
           data->absolute_tolerance + data->relative_tolerance * fabs(value);
}

uint64_t data_count_wrong(const struct data *data, size_t *first) {
    enum { STRETCH = 256 };
    uint64_t wrong = 0;
    for (size_t start = 0; start < data->place.end; start += STRETCH) {
        size_t end = MIN(start + STRETCH, data->place.end);
        if (memcmp(data->image + start, data->expected + start, end - start) == 0)
            continue;
        for (size_t offset = start; offset < end; offset += type_of(data)->size)
            if (!is_right(data, offset) && wrong++ == 0)
                *first = offset;
    }
    return wrong;
}
