/* Runs the programs of mocks/, on this machine or, for another's binaries, under an emulator. */
#ifndef LOADING_RUN_H
#define LOADING_RUN_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

struct run {
    const char *preload;
    const char *env;     /* Such as "A=1 B=2". */
    const char *program; /* By default, "./steps". */
    const char *steps;   /* See mocks/steps.c. */
    const char *trace;   /* All of stdout. */
    const char *logged;  /* A part of stderr, at LAMPO_DEBUG=INFO. NULL expects no warning. */
};

/* The trace of an all-reduce that goes straight to NCCL, and of one that passes through Lampo. */
#define REDUCED "libnccl.so.2:reduce"
#define HOOKED "lampo " REDUCED

void expect_run(const struct run *run);
#define EXPECT_RUN(...) expect_run(&(struct run){__VA_ARGS__})

/* A test program's arguments are the mocks' folder, and optionally a command that takes one
 * variable, NAME=VALUE, and then a program to run with it, as env does. */
void read_arguments(int argc, char **argv);

/* Whether a shell command exits with 0. */
bool succeeds(const char *command);

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define TEST(name) static void name(__attribute__((unused)) void **state)

#endif
