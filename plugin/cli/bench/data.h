/* One rank's inputs and the results that they must give, as two images of its GPU memory.
 *
 * A source is an endless run of elements. It repeats with a prime period, so that images are made
 * by copying, while data that lands in the wrong place still shows. Inputs to reductions are small
 * whole numbers, whose sums are exact in any order and at any of the precisions in use. */
#ifndef LAMPO_CLI_BENCH_DATA_H
#define LAMPO_CLI_BENCH_DATA_H

#include "cli/bench/point.h"

enum { PERIOD = 1021 };

/* Sources below these are the ranks' inputs. */
enum { SOURCE_COMMON = LAMPO_MAX_RANKS, SOURCE_REDUCED, SOURCES };

/* Offsets in bytes. Poison lies around the buffers, and in the output. */
struct placement {
    size_t send, recv, end;
};

struct data {
    const struct point *point;
    int rank;
    struct placement place;
    uint8_t *image;                       /* Uploaded before the call, and downloaded after it. */
    uint8_t *expected;                    /* What the image must then be. */
    size_t inputs_passed, outputs_passed; /* The elements of a group's calls described so far. */
    double absolute_tolerance, relative_tolerance;
    double values[SOURCES][PERIOD]; /* Only for reductions. */
    uint8_t elements[SOURCES][PERIOD * sizeof(uint64_t)];
};

struct placement data_place(const struct point *point, int rank);

/* Fills both images. Every rank must pass the same seed. */
void data_prepare(struct data *data, const struct point *point, uint64_t seed);

/* Elements that are wrong, in the output or anywhere else. `first` gets the offset of one. */
uint64_t data_count_wrong(const struct data *data, size_t *first);

uint64_t data_element(const struct data *data, const uint8_t *image, size_t offset);

/* For operations. `at` counts elements in the send buffer for an input and in the receive buffer
 * for an output, and `from` counts them in the source. */
void data_input(struct data *data, size_t at, int source, size_t from, size_t count);
void data_output(struct data *data, size_t at, int source, size_t from, size_t count);
void data_output_value(struct data *data, size_t at, double value);

#endif
