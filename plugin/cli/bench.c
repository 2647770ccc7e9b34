/* `lampo bench`. */
#include "cli/bench/report.h"
#include "cli/cli.h"
#include "cli/library.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: lampo bench [OPTION...]\n\n"
    "Checks and times Lampo beside NCCL. A LIST has commas; `all` names every choice.\n\n"
    "What to run\n"
    "  -O, --collectives LIST  all_reduce, all_gather, reduce_scatter, broadcast, reduce, gather,\n"
    "                          scatter, all_to_all, all_to_all_group, all_to_all_lopsided,\n"
    "                          sendrecv, all_reduce_group, all_gather_group,\n"
    "                          reduce_scatter_group, broadcast_group, all_reduce_rmsnorm,\n"
    "                          all_reduce_rows, all_to_all_strided (all_reduce,all_to_all)\n"
    "  -b, --minbytes SIZE     First size, of the larger buffer (1K)\n"
    "  -e, --maxbytes SIZE     Last size (1M)\n"
    "  -f, --stepfactor N      Factor from one size to the next (2)\n"
    "  -s, --sizes LIST        These sizes, in place of the three above\n"
    "  -d, --datatype LIST     int8, uint8, int32, uint32, int64, uint64, half, float, double,\n"
    "                          bfloat16, f8e4m3, f8e5m2 (bfloat16)\n"
    "  -o, --op LIST           sum, prod, max, min, avg (sum)\n"
    "  -r, --root N            Root rank (0)\n"
    "      --agg_iters N       Calls in a group of collectives, which share the size (8)\n"
    "      --hidden LIST       Row lengths of the last three collectives (4096)\n"
    "      --tokens LIST       Their row counts (as many as fit each size)\n"
    "      --in-place          Use one buffer where the operation allows it\n"
    "      --offset N          Shift the buffers by N elements, to misalign them (0)\n\n"
    "Who runs it\n"
    "  -g, --ranks LIST        Rank counts from 2 to 8 (one for each GPU, at least 2)\n"
    "      --threads           Ranks are threads (the default on a shared GPU without MPS)\n"
    "      --processes         Ranks are processes\n"
    "  -p, --peers LIST        nccl, unmixed (no graph mixing), symmetric (that, on registered\n"
    "                          windows), or none (all)\n"
    "      --with NAME=VALUE[,NAME=VALUE...]\n"
    "                          Also time Lampo under these settings; can be repeated\n\n"
    "How to time it\n"
    "  -m, --modes LIST        graph, spaced (a small kernel between calls), busy (beside a\n"
    "                          compute kernel), eager, host (host time a call) (graph)\n"
    "  -n, --iters N           Calls in a graph or an eager batch (40)\n"
    "  -G, --cudagraph N       Timed replays or batches; 0 means --modes eager (11)\n"
    "  -w, --warmup_iters N    Untimed calls before each eager batch (5)\n"
    "  -T, --timeout TIME      Give up after this long with no progress; 0 never does (120s)\n\n"
    "Output\n"
    "  -J, --json FILE         Also write JSON; - writes it in place of the table\n"
    "      --csv FILE          The same for CSV\n\n"
    "The exit status is 1 if any value is wrong, or a rank dies or stalls.\n";

/* Opened before the run, so that a bad path costs no time. */
static FILE *open_output(const char *path) {
    if (!path || !strcmp(path, "-"))
        return path ? stdout : NULL;
    FILE *file = fopen(path, "we");
    if (!file)
        die(EXIT_FAILURE, "cannot write %s: %s", path, strerror(errno));
    return file;
}

static void write_output(FILE *file, const char *path, const struct sweep *sweep,
                         void (*export)(FILE *, const struct sweep *)) {
    if (!file)
        return;
    export(file, sweep);
    if (ferror(file) || (file != stdout && fclose(file) != 0))
        die(EXIT_FAILURE, "cannot write %s: %s", path, strerror(errno));
}

int bench_main(int argc, char **argv) {
    static struct options options;
    options_init(&options);
    options_parse(&options, argc, argv, NULL, help);
    if (options.json && options.csv && !strcmp(options.json, options.csv))
        die(EXIT_USAGE, "--json and --csv cannot both go to %s", options.json);
    library_ensure_loaded(argc, argv);
    struct machine machine = machine_probe();
    struct sweep *sweep = sweep_plan(&options, &machine);
    FILE *json = open_output(options.json), *csv = open_output(options.csv);
    bool table = json != stdout && csv != stdout;

    bool finished = sweep_run(sweep, table ? table_print_row : NULL);
    uint64_t wrong = sweep_wrong(sweep);
    if (table) {
        table_print_summary(sweep);
        printf("#\n# Wrong values: %" PRIu64 " %s\n", wrong,
               !finished ? "FAILED: the run did not finish"
               : wrong   ? "FAILED"
                         : "OK");
    }
    write_output(json, options.json, sweep, export_json);
    write_output(csv, options.csv, sweep, export_csv);
    return finished && wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
