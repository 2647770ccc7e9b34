/* LD_PRELOAD: the exported symbols and the dlsym hook. */
#include "run.h"

#include <unistd.h>

#define PRELOADED(...) EXPECT_RUN(.preload = "liblampo.so", __VA_ARGS__)

TEST(linked_programs_are_hooked) {
    PRELOADED(.program = "./linked", .steps = "reduce", .trace = HOOKED);
    PRELOADED(.program = "./fixed", .steps = "reduce_by_pointer",
              .trace = HOOKED " " HOOKED " " HOOKED);
}

TEST(locally_loaded_nccl_is_found) {
    PRELOADED(.steps = "open:liblazy.so reduce", .trace = HOOKED);
}

TEST(each_caller_reaches_its_own_copy) {
    PRELOADED(.steps = "open:liblazy.so reduce open:libclient-b.so reduce end",
              .trace = HOOKED " lampo libnccl-b.so:reduce"
                              " lampo lampo libnccl-b.so:start libnccl-b.so:end");
}

TEST(a_global_copy_takes_every_import) {
    PRELOADED(.program = "./linked", .steps = "open:libclient-b.so reduce", .trace = HOOKED);
}

TEST(a_fifth_copy_is_not_hooked) {
    PRELOADED(.steps = "open:liblazy.so start open:libclient-b.so start open:libclient-c.so start "
                       "open:libclient-d.so start open:libclient-e.so start find:ncclAllReduce",
              .trace = "lampo libnccl.so.2:start lampo libnccl-b.so:start lampo libnccl-c.so:start "
                       "lampo libnccl-d.so:start libnccl-e.so:start libnccl-e.so",
              .logged = "More than 4 copies");
}

TEST(unknown_versions_are_not_hooked) {
    const char *const versions[] = {"MOCK_VERSION=21805", "MOCK_VERSION=30000"};
    for (size_t i = 0; i < LENGTH(versions); i++)
        PRELOADED(.env = versions[i], .steps = "open:liblazy.so reduce find:ncclAllReduce",
                  .trace = REDUCED " libnccl.so.2", .logged = "is not served");
    PRELOADED(.env = "MOCK_VERSION=21900", .steps = "open:liblazy.so reduce", .trace = HOOKED);
}

TEST(a_missing_function_is_an_error) {
    PRELOADED(.steps = "open:liblazy.so all_to_all", .trace = "error=5",
              .logged = "ncclAlltoAll was called, but NCCL version 23203 does not have it");
}

TEST(probes_see_only_what_nccl_has) {
    PRELOADED(.steps = "default:ncclAllReduce next:ncclAllReduce find:ncclAllReduce",
              .trace = "null null null");
    PRELOADED(.program = "./linked",
              .steps = "default:ncclAlltoAll next:ncclAlltoAll find:ncclAlltoAll "
                       "default:ncclAllReduce next:ncclAllReduce find:ncclAllReduce",
              .trace = "null null null liblampo.so liblampo.so liblampo.so");
    PRELOADED(.steps = "open:liblazy.so find:ncclAlltoAll default:ncclAllReduce probe",
              .trace = "null null present present");
}

TEST(look_ups_by_handle_are_hooked) {
    PRELOADED(.steps = "open:libnccl.so.2 find:ncclAllReduce get:ncclAllReduce call",
              .trace = "liblampo.so " HOOKED);
    PRELOADED(.steps = "open:liblazy.so get:ncclAllReduce call", .trace = HOOKED);
    PRELOADED(.steps = "open:libplain.so get:ncclAllReduce call",
              .trace = "lampo libplain.so:reduce");
    PRELOADED(.program = "./linked", .steps = "open:libnccl-b.so get:ncclAllReduce call",
              .trace = "lampo libnccl-b.so:reduce");
}

TEST(a_copy_outlives_dlclose) {
    PRELOADED(.steps = "open:libnccl-b.so get:ncclAllReduce close call",
              .trace = "lampo libnccl-b.so:reduce");
}

TEST(other_names_are_untouched) {
    PRELOADED(.steps = "open:libnccl.so.2 find:pncclAllReduce find:ncclCommCount find:ncclNothing "
                       "find:nothing find:n default:getpid next:getpid",
              .trace = "libnccl.so.2 libnccl.so.2 null null null libc.so.6 libc.so.6");
}

TEST(rtld_next_keeps_its_caller) {
    const char *const orders[] = {"liblampo.so:libchain1.so:libchain2.so",
                                  "libchain1.so:liblampo.so:libchain2.so",
                                  "libchain1.so:libchain2.so:liblampo.so"};
    for (size_t i = 0; i < LENGTH(orders); i++)
        EXPECT_RUN(.preload = orders[i], .steps = "chain", .trace = "libchain1.so libchain2.so");
}

TEST(other_dlsym_hooks_work_in_both_orders) {
    const char *steps = "find:getpid open:libnccl.so.2 get:ncclAllReduce call";
    EXPECT_RUN(.preload = "liblampo.so:libdlsym-hook.so", .steps = steps,
               .trace = "seen libc.so.6 lampo wrapper " REDUCED);
    EXPECT_RUN(.preload = "libdlsym-hook.so:liblampo.so", .steps = steps,
               .trace = "seen libc.so.6 wrapper " HOOKED);
}

TEST(tracers_work_in_both_orders) {
    const char *const loads[] = {"global:liblazy.so reduce", "open:liblazy.so reduce"};
    for (size_t i = 0; i < LENGTH(loads); i++) {
        EXPECT_RUN(.preload = "liblampo.so:libtracer.so", .steps = loads[i],
                   .trace = "lampo tracer " REDUCED);
        EXPECT_RUN(.preload = "libtracer.so:liblampo.so", .steps = loads[i],
                   .trace = "tracer " HOOKED);
    }
}

TEST(look_ups_by_handle_still_miss_a_tracer) {
    EXPECT_RUN(.preload = "liblampo.so:libtracer.so",
               .steps = "open:libnccl.so.2 get:ncclAllReduce call", .trace = HOOKED);
}

TEST(hooks_survive_fork) {
    PRELOADED(.steps = "open:liblazy.so get:ncclAllReduce fork call reduce",
              .trace = HOOKED " " HOOKED " " HOOKED " " HOOKED);
}

/* Old sanitizers cannot cope with new kernels' address randomisation, which some containers do not
 * let a program turn off. */
static void expect_under_sanitizer(const char *program, const char *instrumented_lampo) {
    if (access(instrumented_lampo, F_OK) != 0 || !succeeds("setarch -R true"))
        skip();
    const char *const preloads[] = {"liblampo.so", instrumented_lampo};
    for (size_t i = 0; i < LENGTH(preloads); i++)
        EXPECT_RUN(.preload = preloads[i], .program = program,
                   .env = "ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0 setarch -R env",
                   .steps = "open:liblazy.so reduce get:ncclAllReduce call",
                   .trace = HOOKED " " HOOKED);
}

TEST(works_under_address_sanitizer) {
    expect_under_sanitizer("./steps-address", "liblampo-address.so");
}

TEST(works_under_thread_sanitizer) {
    expect_under_sanitizer("./steps-thread", "liblampo-thread.so");
}

int main(int argc, char **argv) {
    read_arguments(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(linked_programs_are_hooked),
        cmocka_unit_test(locally_loaded_nccl_is_found),
        cmocka_unit_test(each_caller_reaches_its_own_copy),
        cmocka_unit_test(a_global_copy_takes_every_import),
        cmocka_unit_test(a_fifth_copy_is_not_hooked),
        cmocka_unit_test(unknown_versions_are_not_hooked),
        cmocka_unit_test(a_missing_function_is_an_error),
        cmocka_unit_test(probes_see_only_what_nccl_has),
        cmocka_unit_test(look_ups_by_handle_are_hooked),
        cmocka_unit_test(a_copy_outlives_dlclose),
        cmocka_unit_test(other_names_are_untouched),
        cmocka_unit_test(rtld_next_keeps_its_caller),
        cmocka_unit_test(other_dlsym_hooks_work_in_both_orders),
        cmocka_unit_test(tracers_work_in_both_orders),
        cmocka_unit_test(look_ups_by_handle_still_miss_a_tracer),
        cmocka_unit_test(hooks_survive_fork),
        cmocka_unit_test(works_under_address_sanitizer),
        cmocka_unit_test(works_under_thread_sanitizer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
