/* The command as a user runs it. The shell lines find it as $lampo, the build folder as $build, and
 * an empty folder as $here. */
#include "unit/captured.h"

#include <stdio.h>
#include <sys/wait.h>

/* Returns stdout and stderr together. The text lasts until the next call. */
static const char *run(int status, const char *line) {
    static char output[1 << 20];
    setenv("line", line, true);
    // NOLINTNEXTLINE(cert-env33-c): a shell is what users run the command from.
    FILE *pipe = popen("exec 2>&1; here=$(mktemp -d); trap 'rm -rf \"$here\"' EXIT; "
                       "lampo=$build/lampo; (eval \"$line\")",
                       "r");
    output[fread(output, 1, sizeof output - 1, pipe)] = '\0';
    int ended = pclose(pipe);
    if (!WIFEXITED(ended) || WEXITSTATUS(ended) != status)
        fail_msg("`%s` gave status %d, not %d:\n%s", line, WEXITSTATUS(ended), status, output);
    return output;
}

static void every_command_has_help(void **state) {
    (void)state;
    assert_string_equal(run(0, "$lampo --version"), "lampo " LAMPO_VERSION "\n");
    assert_has(run(0, "$lampo --help"), "  tune ");
    assert_has(run(2, "$lampo"), "Usage: lampo COMMAND");
    const char *helps = run(0, "for c in run path info bench tune; do $lampo $c --help; done");
    assert_int_equal(count_of(helps, "Usage: lampo "), 5);
}

static void a_mistake_gets_one_line_that_names_it(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"$lampo python x.py", "try `lampo run python`"},
        {"$lampo run", "no command to run"},
        {"$lampo path --nett", "--nett is not understood"},
        {"$lampo path net", "unexpected argument \"net\""},
        {"$lampo info --ranks 9", "from 2 to 8"},
        {"$lampo bench -e", "-e needs a value"},
        {"$lampo bench -b 4Q", "--minbytes cannot be \"4Q\": the unit"},
        {"$lampo bench -b 2M -e 1M", "--minbytes is above"},
        {"$lampo bench -f 1", "from 2 to"},
        {"$lampo bench -g 2,,4", "a number is missing"},
        {"$lampo bench -d float,quad", "\"quad\": the choices are int8"},
        {"$lampo bench --hidden 100", "multiple of 8"},
        {"$lampo bench --with MAX_CTA=3", "Did you mean LAMPO_MAX_CTAS?"},
        {"$lampo bench --with MAX_BYTES=2:1K,4:1K,ALGO=x", "LAMPO_ALGO takes auto"},
        {"$lampo bench -g 2 -r 2", "--root 2 is not one of 2 ranks"},
        {"$lampo tune -e 1G", "above 64M"},
        {"$lampo tune -O all", "-O is not understood"}};
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const char *output = run(2, cases[i][0]);
        assert_has(output, cases[i][1]);
        assert_int_equal(count_of(output, "\n"), 1);
    }
    assert_has(run(1, "$lampo path >/dev/full"), "cannot write");
    assert_has(run(1, "$lampo bench -J $here/no/x"), "cannot write");
}

static void run_becomes_the_command(void **state) {
    (void)state;
    assert_string_equal(run(7, "$lampo run sh -c 'echo \"$0\"; exit 7' --help"), "--help\n");
    run(128 + SIGTERM, "$lampo run -- sh -c 'kill $$'");
    assert_has(run(127, "$lampo run $here/missing"), "No such file");
    assert_has(run(127, "$lampo run A=1 true"), "put A=1 before");
    run(126, "$lampo run $here");
    run(0, "test \"$(LD_PRELOAD=libm.so.6 $lampo run $lampo run printenv LD_PRELOAD)\" = "
           "\"$($lampo path):libm.so.6\"");
}

static void the_libraries_are_found_from_the_command(void **state) {
    (void)state;
    run(0, "test \"$($lampo path --net)\" -ef $build/libnccl-net-lampo.so");
    run(0, "ln -s $lampo $here; test \"$($here/lampo path)\" -ef $build/liblampo.so");
    run(0, "mkdir -p $here/$bindir $here/$libdir; cp $lampo $here/$bindir; "
           "touch $here/$libdir/liblampo.so; "
           "test \"$($here/$bindir/lampo path)\" -ef $here/$libdir/liblampo.so");
    assert_has(run(1, "cp $lampo $here; $here/lampo run true"), "liblampo.so is in neither");
}

#define MOVED_TO(name) "cd $here; mkdir '" name "'; cd '" name "'; cp $lampo $build/liblampo.so .; "

static void awkward_paths_work_or_are_explained(void **state) {
    (void)state;
    assert_has(run(0, MOVED_TO("a b") "./lampo run cat /proc/self/maps"), "/a b/liblampo.so");
    assert_has(run(0, MOVED_TO("a b") "./lampo path"), "or use `lampo run`");
    assert_has(run(1, MOVED_TO("a:b") "./lampo run true"), "no colon");
}

static void info_explains_the_machine(void **state) {
    (void)state;
    const char *output = run(0, "LAMPO_MAX_BYTES=1M LAMPO_ONESHOT_MAX_BYTES=8K $lampo info");
    assert_has(output, "on GPUs 0 to 7, with multicast");
    assert_has(output, "oneshot up to 8K, twoshot up to 1M, then nccl\n");
    assert_has(output, "LAMPO_MAX_BYTES=1M (default: unset)");
    assert_has(run(0, "SIM_TOPOLOGY=pairs $lampo info"), "no NVLink joins");
    assert_has(run(0, "SIM_TOPOLOGY=pairs $lampo info -g 2"), "on GPUs 0 to 1, without multicast");
    assert_has(run(0, "SIM_NVML=missing $lampo info"), "NVIDIA_DRIVER_CAPABILITIES");
    assert_has(run(0, "SIM_NCCL_VERSION=21800 $lampo info"), "stands aside for this NCCL");
    assert_has(run(0, "NCCL_P2P_DISABLE=1 $lampo info"), "unset NCCL_P2P_DISABLE");
    assert_has(run(0, "NCCL_ALGO=allreduce:tree $lampo info"), "nccl (NCCL_ALGO)");
    assert_has(run(0, "LAMPO_STAT=1 $lampo info"), "Did you mean LAMPO_STATS?");
    assert_has(run(0, "$lampo run $lampo info"), "Way in     LD_PRELOAD");
}

static void without_a_gpu_info_works_and_bench_says_why_not(void **state) {
    (void)state;
    const char *output = run(0, "SIM_GPUS=0 $lampo info");
    assert_has(output, "there is no GPU here");
    assert_has(output, "LAMPO_TIMEOUT");
    assert_has(run(1, "SIM_GPUS=0 $lampo bench"), "no GPU can be used");
}

/* Lampo's lines of a CSV must all be served, and nobody's wrong. */
static void assert_served(const char *csv, int points) {
    assert_int_equal(count_of(csv, "\"lampo\","), points);
    assert_int_equal(count_of(csv, "shot\",,") + count_of(csv, "\"fifo\",,"), points);
    assert_int_equal(count_of(csv, ",0\n"), count_of(csv, "\n\""));
}

#define BENCH "$lampo bench --csv - 2>$here/log "
#define OR_SHOW_LOG " || { cat $here/log; false; }"

static void bench_checks_every_operation(void **state) {
    (void)state;
    assert_served(run(0, BENCH "-O all -g 3 -r 1 -s 3000 --hidden 256 -p nccl" OR_SHOW_LOG), 18);
    assert_served(run(0, BENCH "-O all -g 2 -r 1 -s 998 --hidden 64 -p none --in-place --offset 1 "
                               "-d half --threads" OR_SHOW_LOG),
                  18);
}

static void bench_checks_every_type_operator_and_mode(void **state) {
    (void)state;
    assert_served(run(0, BENCH "-O all_reduce -g 3 -s 600 -d all -o all -n 1 -p nccl" OR_SHOW_LOG),
                  12 * 5);
    assert_served(run(0, BENCH "-O all_reduce -g 2,4 -s 1K -m all" OR_SHOW_LOG), 2 * 5);
}

static void bench_shows_paths_and_no_invented_times(void **state) {
    (void)state;
    const char *table = run(0, "$lampo bench -O all_reduce -g 4 -s 1K -p nccl "
                               "--with ALGO=twoshot,MULTICAST=0 --with DISABLE=1 --with STATS=0");
    assert_has(table, "each on its own GPU");
    assert_has(table, "# lampo: served, multicast is used\n");
    assert_has(table, "MULTICAST=0: served, multicast is not used");
    assert_has(table, "DISABLE=1: not served");
    assert_int_equal(count_of(table, "- oneshot       -"), 2);
    assert_has(table, "- twoshot       -");
    assert_has(table, "-    nccl       -");
    assert_has(table, "# Wrong values: 0 OK\n");
    assert_int_equal(count_of(table, "Geometric"), 0);
}

static void on_one_gpu_ranks_are_threads(void **state) {
    (void)state;
    const char *table = run(0, "SIM_GPUS=1 LAMPO_MAX_BYTES=1K $lampo bench -O all_reduce -s 2K,1K");
    assert_has(table, "2 ranks, as threads, 2 sharing one GPU");
    assert_has(table, "- oneshot       -");
    assert_has(table, "-    nccl       -");
}

#define FAULTY_BENCH                                                                       \
    " LD_PRELOAD=$build/test/cli/libfaulty.so:$build/liblampo.so $lampo bench -g 2 -s 1K " \
    "-O all_reduce -p none"

static void bench_fails_on_wrong_dead_and_stalled_ranks(void **state) {
    (void)state;
    const char *output = run(1, FAULTY_BENCH);
    assert_has(output, "rank 1 has 512 wrong values");
    assert_has(output, "# Wrong values: 2048 FAILED\n");
    assert_has(run(1, "FAULT=die" FAULTY_BENCH), "died (Killed) on lampo: all_reduce, 1024 bytes");
    assert_has(run(1, "FAULT=hang" FAULTY_BENCH " -T 1"), "no progress");
    output = run(1, "FAULT=start" FAULTY_BENCH);
    assert_has(output, "while 2 ranks were starting");
    assert_int_equal(count_of(output, "gives no timings"), 0);
}

static void tune_suggests_nothing_that_it_has_not_measured(void **state) {
    (void)state;
    assert_has(run(1, "$lampo tune -g 2 -e 1K"), "gives no timings");
    assert_has(run(1, "SIM_TOPOLOGY=pcie $lampo tune -g 2 -e 1K"), "does not serve 2 ranks");
}

/* The kernels between and beside the calls run only on a real GPU. */
static void bench_finishes_in_every_mode(void **state) {
    (void)state;
    const char *csv = run(0, BENCH "-O all_reduce -g 2 -s 1K -m all -p nccl -T 20" OR_SHOW_LOG);
    assert_int_equal(count_of(csv, "\"oneshot\","), 5);
}

int main(int argc, char **argv) {
    const struct CMUnitTest on_a_gpu[] = {cmocka_unit_test(bench_finishes_in_every_mode)};
    if (argc > 1 && strcmp(argv[1], "gpu") == 0)
        return cmocka_run_group_tests(on_a_gpu, NULL, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_command_has_help),
        cmocka_unit_test(a_mistake_gets_one_line_that_names_it),
        cmocka_unit_test(run_becomes_the_command),
        cmocka_unit_test(the_libraries_are_found_from_the_command),
        cmocka_unit_test(awkward_paths_work_or_are_explained),
        cmocka_unit_test(info_explains_the_machine),
        cmocka_unit_test(without_a_gpu_info_works_and_bench_says_why_not),
        cmocka_unit_test(bench_checks_every_operation),
        cmocka_unit_test(bench_checks_every_type_operator_and_mode),
        cmocka_unit_test(bench_shows_paths_and_no_invented_times),
        cmocka_unit_test(on_one_gpu_ranks_are_threads),
        cmocka_unit_test(bench_fails_on_wrong_dead_and_stalled_ranks),
        cmocka_unit_test(tune_suggests_nothing_that_it_has_not_measured),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
