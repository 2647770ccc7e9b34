/* A group of like collectives, each on its own part of the buffers. */
#ifndef LAMPO_CLI_BENCH_GROUPED_H
#define LAMPO_CLI_BENCH_GROUPED_H

#include "cli/bench/operations.h"

void shape_group(struct point *point);
void issue_group(const struct point *point, const struct call *call);
void describe_group(struct data *data, const struct point *point, int rank);

#endif
