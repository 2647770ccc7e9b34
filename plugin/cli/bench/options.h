/* What the user asks of the benchmark. */
#ifndef LAMPO_CLI_BENCH_OPTIONS_H
#define LAMPO_CLI_BENCH_OPTIONS_H

#include "cli/bench/point.h"
#include "platform/variables.h"

enum { MAX_ITEMS = 256, MAX_VARIANTS = 16 };

/* NCCL's forms come first among the systems that are timed, and Lampo's variants after them. */
enum peer { PEER_STOCK, PEER_UNMIXED, PEER_SYMMETRIC, PEERS };
enum { MAX_SYSTEMS = PEERS + MAX_VARIANTS };

enum workers { WORKERS_AUTO, WORKERS_PROCESSES, WORKERS_THREADS };

struct list {
    int count;
    uint64_t items[MAX_ITEMS];
};

/* Lampo under some settings of its own. */
struct variant {
    const char *text;
    const char *values[LAMPO_VARIABLES]; /* NULL leaves the environment's. */
};

struct options {
    struct list operations, modes, types, reductions, peers, ranks, sizes, tokens, hidden;
    uint64_t first_bytes, last_bytes, factor; /* They fill `sizes` if it is empty. */
    int calls, repeats, warmups, root, grouped;
    size_t offset;
    bool in_place;
    enum workers workers;
    uint64_t timeout_ns;
    const char *json, *csv;
    int variant_count;
    struct variant variants[MAX_VARIANTS];
};

extern const char *const mode_names[MODES];
extern const char *const peer_names[PEERS];

void list_add(struct list *list, uint64_t item);
bool list_contains(const struct list *list, uint64_t item);

/* With one variant: Lampo as the environment has it. */
void options_init(struct options *options);

/* Takes one of the options below, as on the command line. Dies of a bad value. */
void options_set(struct options *options, int option, const char *value);

/* Values of options that have no short form. */
enum {
    OPTION_TOKENS = 256,
    OPTION_HIDDEN,
    OPTION_OFFSET,
    OPTION_GROUPED,
    OPTION_IN_PLACE,
    OPTION_THREADS,
    OPTION_PROCESSES,
    OPTION_WITH,
    OPTION_CSV
};

/* Reads the command line, allowing the options in `allowed`, or all if that is NULL. */
void options_parse(struct options *options, int argc, char **argv, const int *allowed,
                   const char *help);

#endif
