/* A run of the benchmark. It lies in memory that the ranks share with the process that starts and
 * watches them. That process never starts the driver, which would not survive its forks. */
#ifndef LAMPO_CLI_BENCH_SWEEP_H
#define LAMPO_CLI_BENCH_SWEEP_H

#include "cli/bench/operations.h"
#include "cli/bench/options.h"

#include <pthread.h>
#include <stdatomic.h>

struct machine {
    char gpu[128];
    int gpus, multiprocessors;
    int driver_version, nccl_version;
    bool mps;
    bool timed; /* True until a rank finds that the driver gives no timings. */
};

/* Of one point on one system, over all ranks. */
struct result {
    atomic_bool ready;
    double microseconds; /* 0 if there is no time. */
    uint64_t wrong;
    unsigned paths; /* A bit for each lampoPath_t taken. */
};

struct row {
    struct point point;
    struct result results[MAX_SYSTEMS];
};

/* The ranks of one rank count. */
struct team {
    int ranks;
    int sharing; /* Ranks on one GPU. */
    bool threads;
    struct row *rows, *rows_end;
    bool absent[MAX_SYSTEMS]; /* Not asked for, or not to be had. */
    lampoCommInfo_t info[MAX_SYSTEMS];

    pthread_barrier_t barrier;
    ncclUniqueId id;
    struct result samples[LAMPO_MAX_RANKS];
    /* For the watcher: a count that rises while the ranks live, and where they are. */
    atomic_uint steps;
    atomic_int system;
    struct row *_Atomic row;
};

struct sweep {
    const struct options *options;
    struct machine machine;
    int systems; /* PEERS, and one for each variant. */
    int team_count;
    struct team teams[LAMPO_MAX_RANKS];
    struct row *rows, *rows_end;
};

/* Zeroed memory that forked processes share. */
void *shared_memory(size_t bytes);

/* Asks a child process. Dies if there is no GPU or no NCCL. */
struct machine machine_probe(void);

struct sweep *sweep_plan(const struct options *options, const struct machine *machine);

/* Gives each row to `finished`, if that is not NULL, in order and as soon as every system has
 * measured it. False if a rank died or stalled: the rows that are left then lack some results. */
typedef void row_handler(const struct sweep *sweep, const struct team *team, const struct row *row);
bool sweep_run(struct sweep *sweep, row_handler *finished);

uint64_t sweep_wrong(const struct sweep *sweep);

/* "nccl", "lampo", "lampo-1". The text lasts until this thread's next call. */
const char *system_name(int system);

/* For messages. The caller frees it. */
char *point_text(const struct point *point);

#endif
