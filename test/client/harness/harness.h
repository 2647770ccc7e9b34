/* All of the harness. A test runs a job, whose ranks plan calls and verify them:
 *
 *     static void sums(struct rank *self) { check_all_reduce(self, 1024, SERVED); }
 *     static void test_sums(void **state) { RUN(.run = sums, .ranks = 4, .env = "A=1"); } */
#ifndef HARNESS_H
#define HARNESS_H

#include "call.h"
#include "stream.h"

#define LENGTH(array) (sizeof(array) / sizeof(__typeof__(*(array))))

#endif
