#include "cli/bench/report.h"

#include <inttypes.h>
#include <math.h>

static const char *const mode_meanings[MODES] = {
    [MODE_GRAPH] = "in a graph",
    [MODE_SPACED] = "in a graph, a small kernel between calls",
    [MODE_BUSY] = "in a graph, beside a compute kernel",
    [MODE_EAGER] = "eager",
    [MODE_HOST] = "host time"};

void table_print_machine(const struct machine *machine) {
    printf("# Lampo " LAMPO_VERSION ", NCCL %d.%d.%d, CUDA driver %d.%d, %d x %s\n",
           NCCL_VERSION_PARTS(machine->nccl_version), CUDA_VERSION_PARTS(machine->driver_version),
           machine->gpus, machine->gpu);
}

static void print_method(const struct sweep *sweep) {
    const struct options *options = sweep->options;
    table_print_machine(&sweep->machine);
    if (sweep->machine.timed)
        printf("# Times are microseconds a call: %d calls, median of %d runs, slowest rank.\n",
               options->calls, options->repeats);
    else
        puts("# This driver gives no timings: results are checked and paths shown, with no times.");
    if (list_contains(&options->peers, PEER_UNMIXED) ||
        list_contains(&options->peers, PEER_SYMMETRIC))
        puts("# unmixed: NCCL without graph mixing. symmetric: that, on registered windows.");
}

static void print_team(const struct sweep *sweep, const struct team *team) {
    const struct machine *machine = &sweep->machine;
    printf("#\n# %d ranks, as %s, ", team->ranks, team->threads ? "threads" : "processes");
    if (team->sharing == 1)
        puts("each on its own GPU.");
    else
        printf("%d sharing one GPU%s: these are not NVLink figures.\n", team->sharing,
               team->threads  ? ""
               : machine->mps ? " under MPS"
                              : " by turns, with no MPS");
    for (int peer = 0; peer < PEERS; peer++)
        if (team->absent[peer] && list_contains(&sweep->options->peers, peer))
            printf("# %s: not available with this NCCL on this machine.\n", system_name(peer));
    for (int system = PEERS; system < sweep->systems; system++) {
        const lampoCommInfo_t *info = &team->info[system];
        const char *settings = sweep->options->variants[system - PEERS].text;
        if (system > team->system)
            break;
        printf("# %s%s%s: %s%s%s\n", system_name(system), *settings ? " with " : "", settings,
               !info->served     ? "not served"
               : info->multicast ? "served, multicast is used"
                                 : "served, multicast is not used",
               *info->reason ? ": " : "", info->reason);
    }
}

static void print_heading(const struct sweep *sweep, const struct team *team,
                          const struct point *point) {
    printf("#\n# %s, %d ranks, %s%s", point->operation->name, point->ranks,
           mode_meanings[point->mode], point->in_place ? ", in place" : "");
    if (point->hidden)
        printf(", hidden size %zu", point->hidden);
    if (point->offset)
        printf(", buffers offset by %zu elements", point->offset);
    printf("\n#%10s %9s %8s %5s", "size", point->hidden ? "tokens" : "count", "type", "redop");
    for (int system = 0; system < sweep->systems; system++) {
        if (!team->absent[system])
            printf(" %9s", system_name(system));
        if (system == PEERS)
            printf(" %7s %7s", "algbw", "busbw");
        if (system >= PEERS)
            printf(" %7s %7s %7s", "path", "vs-nccl", "vs-best");
    }
    printf(" %6s\n", "#wrong");
}

static void print_figure(int width, double figure) {
    if (figure > 0)
        printf(" %*.2f", width, figure);
    else
        printf(" %*s", width, "-");
}

void table_print_row(const struct sweep *sweep, const struct team *team, const struct row *row) {
    const struct point *point = &row->point;
    if (row == sweep->rows)
        print_method(sweep);
    if (row == team->rows)
        print_team(sweep, team);
    if (row == team->rows || point->operation != row[-1].point.operation ||
        point->mode != row[-1].point.mode || point->hidden != row[-1].point.hidden)
        print_heading(sweep, team, point);
    printf("%11zu %9zu %8s %5s", point->bytes, point->hidden ? point->tokens : point->count,
           types[point->type].name, reduction_text(point));
    uint64_t wrong = 0;
    bool checked = true;
    for (int system = 0; system < sweep->systems; system++) {
        if (team->absent[system])
            continue;
        const struct result *result = &row->results[system];
        wrong += result->wrong;
        checked &= result->ready;
        print_figure(9, result->microseconds);
        if (system == PEERS) {
            print_figure(7, algorithm_bandwidth(row, system));
            print_figure(7, bus_bandwidth(row, system));
        }
        if (system >= PEERS) {
            printf(" %7s", path_text(result));
            print_figure(7, speedup_over_stock(row, system));
            print_figure(7, speedup_over_best(row, system));
        }
    }
    if (checked || wrong)
        printf(" %6" PRIu64 "\n", wrong);
    else
        printf(" %6s\n", "-");
    fflush(stdout);
}

/* Rows of one mode, of one operation or NULL for all, and of one rank count or 0 for all. */
struct selection {
    enum mode mode;
    const struct operation *operation;
    int ranks;
};

struct mean {
    double logarithms, least;
    int count;
};

static void add_to_mean(struct mean *mean, double figure) {
    if (figure > 0) {
        mean->logarithms += log(figure);
        mean->least = mean->count++ ? fmin(mean->least, figure) : figure;
    }
}

static void print_means(const struct sweep *sweep, struct selection of, int system) {
    struct mean time = {0}, stock = {0}, best = {0};
    for (const struct row *row = sweep->rows; row < sweep->rows_end; row++) {
        if (row->point.mode != of.mode || (of.operation && row->point.operation != of.operation) ||
            (of.ranks && row->point.ranks != of.ranks))
            continue;
        add_to_mean(&time, row->results[system].microseconds);
        add_to_mean(&stock, speedup_over_stock(row, system));
        add_to_mean(&best, speedup_over_best(row, system));
    }
    if (time.count == 0)
        return;
    printf("# %-20s %-7s %-9s", of.operation ? of.operation->name : "all", mode_names[of.mode],
           system_name(system));
    printf(of.ranks ? " %5d" : "   all", of.ranks);
    const struct mean *means[] = {&time, &stock, &best};
    for (int i = 0; i < 3; i++)
        print_figure(7, means[i]->count ? exp(means[i]->logarithms / means[i]->count) : 0);
    print_figure(13, stock.least);
    putchar('\n');
}

static void print_means_by_ranks(const struct sweep *sweep, struct selection of) {
    for (int team = sweep->team_count > 1 ? 0 : 1; team <= sweep->team_count; team++) {
        of.ranks = team < sweep->team_count ? sweep->teams[team].ranks : 0;
        for (int system = PEERS; system < sweep->systems; system++)
            print_means(sweep, of, system);
    }
}

void table_print_summary(const struct sweep *sweep) {
    const struct list *modes = &sweep->options->modes, *chosen = &sweep->options->operations;
    if (sweep->machine.timed)
        printf("#\n# Geometric means\n# %-20s %-7s %-9s %5s %7s %7s %7s %13s\n", "operation",
               "mode", "system", "ranks", "time", "vs-nccl", "vs-best", "least-vs-nccl");
    for (int m = 0; m < modes->count; m++) {
        for (int i = 0; i < chosen->count; i++)
            print_means_by_ranks(
                sweep,
                (struct selection){modes->items[m], .operation = &operations[chosen->items[i]]});
        if (chosen->count > 1)
            print_means_by_ranks(sweep, (struct selection){.mode = modes->items[m]});
    }
}
