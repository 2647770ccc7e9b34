/* NCCL_NET_PLUGIN: rebinding, the announcement, and the site's own plugin. */
#include "run.h"

#include <stdio.h>

#define PLUGIN "NCCL_NET_PLUGIN=lampo"
#define WITH_SITE "LD_LIBRARY_PATH=.:site "
#define ANNOUNCED "announce(libnccl.so.2,feedfacecafe,3/4) "
#define INIT "libnccl.so.2:init"
#define CREATED ANNOUNCED INIT
#define SITE_USED "site-init net=site tuner=site "
#define CREATE "open:liblazy.so create"

TEST(every_kind_of_import_is_rebound) {
    const char *const clients[][2] = {{"./steps", "open:liblazy.so"},
                                      {"./steps", "open:libnow.so"},
                                      {"./steps", "open:libnoplt.so"},
                                      {"./linked", ""},
                                      {"./fixed", ""}};
    for (size_t i = 0; i < LENGTH(clients); i++) {
        char steps[256];
        snprintf(steps, sizeof steps,
                 "%s reduce create reduce start start reduce_by_pointer all_to_all protection",
                 clients[i][1]);
        EXPECT_RUN(.env = PLUGIN, .program = clients[i][0], .steps = steps,
                   .trace = REDUCED " " CREATED " " HOOKED " lampo libnccl.so.2:start"
                                    " lampo libnccl.so.2:start " HOOKED " " HOOKED " " HOOKED
                                    " absent r-");
    }
}

TEST(a_path_names_the_plugin) {
    EXPECT_RUN(.env = "LD_LIBRARY_PATH= NCCL_NET_PLUGIN=$PWD/libnccl-net-lampo.so",
               .program = "./linked", .steps = "create reduce", .trace = CREATED " " HOOKED);
}

TEST(each_object_keeps_its_copy) {
    EXPECT_RUN(.env = PLUGIN,
               .steps = "open:libclient-b.so " CREATE " reduce open:libclient-b.so reduce",
               .trace = CREATED " " HOOKED " lampo libnccl-b.so:reduce");
    EXPECT_RUN(.env = PLUGIN,
               .steps = "open:libclient-b.so global:liblazy.so create open:libclient-b.so "
                        "reduce",
               .trace = CREATED " lampo libnccl-b.so:reduce");
}

TEST(later_libraries_are_hooked_at_once_if_nccl_is_local) {
    EXPECT_RUN(.env = PLUGIN, .steps = CREATE " open:libnow.so reduce open:libclient-b.so reduce",
               .trace = CREATED " " HOOKED " lampo libnccl-b.so:reduce");
}

TEST(later_libraries_are_hooked_by_the_next_creation) {
    EXPECT_RUN(.env = PLUGIN, .program = "./linked", .steps = "create open:libnow.so create reduce",
               .trace = CREATED " " CREATED " " HOOKED);
}

TEST(rebinding_needs_no_plugin) {
    EXPECT_RUN(.steps = "open:libnow.so open:liblampo.so attach attach open:libnow.so reduce",
               .trace = HOOKED);
}

TEST(a_preloaded_tracer_stays_in_the_path) {
    EXPECT_RUN(.preload = "libtracer.so", .env = PLUGIN, .program = "./linked",
               .steps = "reduce create reduce",
               .trace = "tracer " REDUCED " " CREATED " lampo tracer " REDUCED);
}

TEST(a_preloaded_dlsym_hook_still_sees_nccl) {
    EXPECT_RUN(.preload = "libdlsym-hook.so", .env = PLUGIN, .steps = CREATE,
               .trace = "seen " CREATED);
}

TEST(hooks_survive_unloading) {
    EXPECT_RUN(.env = PLUGIN, .steps = CREATE " destroy reduce create destroy",
               .trace = CREATED " lampo withdraw libnccl.so.2:destroy " HOOKED " lampo " CREATED
                                " lampo withdraw libnccl.so.2:destroy");
}

TEST(both_ways_at_once_hook_once) {
    EXPECT_RUN(.preload = "liblampo.so", .env = WITH_SITE PLUGIN, .steps = CREATE " reduce",
               .trace = "lampo " SITE_USED INIT " " HOOKED);
}

TEST(the_plugin_serves_where_nccl_shadows_the_preload) {
    EXPECT_RUN(.preload = "libnccl.so.2:liblampo.so", .env = PLUGIN, .steps = CREATE " reduce",
               .trace = CREATED " " HOOKED);
}

TEST(the_default_plugin_keeps_working) {
    EXPECT_RUN(.env = WITH_SITE, .steps = CREATE, .trace = SITE_USED INIT);
    EXPECT_RUN(.env = WITH_SITE PLUGIN, .steps = CREATE, .trace = SITE_USED CREATED);
    EXPECT_RUN(.env = WITH_SITE PLUGIN ",", .steps = CREATE, .trace = SITE_USED CREATED);
    EXPECT_RUN(.env = PLUGIN, .steps = "open:site/libnccl.so.2 " CREATE,
               .trace = SITE_USED CREATED);
}

TEST(a_listed_plugin_keeps_working) {
    EXPECT_RUN(.env = PLUGIN ",site/libnccl-net.so", .steps = CREATE, .trace = SITE_USED CREATED);
    EXPECT_RUN(.env = "SITE_DEVICES=0 " PLUGIN ",site/libnccl-net.so", .steps = CREATE,
               .trace = "site-init tuner=site " CREATED);
    EXPECT_RUN(.env = WITH_SITE PLUGIN ",none", .steps = CREATE, .trace = CREATED);
}

/* Runs with a folder of its own, in which libnccl-net.so is a link to `file`. */
#define AS_DEFAULT(file)                                         \
    "LD_LIBRARY_PATH=.:$(mkdir -p as-default && ln -sf ../" file \
    " as-default/libnccl-net.so)as-default "

TEST(an_old_default_plugin_is_not_hidden) {
    EXPECT_RUN(.env = AS_DEFAULT("site/libnccl-net-old.so") PLUGIN, .steps = CREATE,
               .trace = "site-init net=site " CREATED);
}

TEST(lampo_can_be_the_default_plugin) {
    EXPECT_RUN(.env = AS_DEFAULT("libnccl-net-lampo.so"), .steps = CREATE, .trace = CREATED);
}

TEST(another_profiler_is_not_displaced) {
    const char *const sites[] = {WITH_SITE PLUGIN ",profiler4", WITH_SITE PLUGIN ",profiler6",
                                 AS_DEFAULT("site/libnccl-net-profiler4.so") PLUGIN};
    for (size_t i = 0; i < LENGTH(sites); i++)
        EXPECT_RUN(.env = sites[i], .steps = CREATE " reduce",
                   .trace = SITE_USED "profiler=site " INIT " " HOOKED,
                   .logged = "the profiler that is already in use");
}

TEST(a_missed_communicator_is_explained) {
    EXPECT_RUN(.env = "MOCK_VERSION=22707 " PLUGIN, .steps = CREATE " reduce",
               .trace = INIT " " HOOKED, .logged = "NCCL before 2.28.3");
    EXPECT_RUN(.env = "NCCL_PROFILER_PLUGIN=none " PLUGIN, .steps = CREATE, .trace = INIT,
               .logged = "NCCL_PROFILER_PLUGIN=none");
    EXPECT_RUN(.env = PLUGIN, .steps = "open:libnccl.so.2 ncclCommInitRank", .trace = INIT,
               .logged = "use LD_PRELOAD");
}

int main(int argc, char **argv) {
    read_arguments(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_import_is_rebound),
        cmocka_unit_test(a_path_names_the_plugin),
        cmocka_unit_test(each_object_keeps_its_copy),
        cmocka_unit_test(later_libraries_are_hooked_at_once_if_nccl_is_local),
        cmocka_unit_test(later_libraries_are_hooked_by_the_next_creation),
        cmocka_unit_test(rebinding_needs_no_plugin),
        cmocka_unit_test(a_preloaded_tracer_stays_in_the_path),
        cmocka_unit_test(a_preloaded_dlsym_hook_still_sees_nccl),
        cmocka_unit_test(hooks_survive_unloading),
        cmocka_unit_test(both_ways_at_once_hook_once),
        cmocka_unit_test(the_plugin_serves_where_nccl_shadows_the_preload),
        cmocka_unit_test(the_default_plugin_keeps_working),
        cmocka_unit_test(a_listed_plugin_keeps_working),
        cmocka_unit_test(an_old_default_plugin_is_not_hidden),
        cmocka_unit_test(lampo_can_be_the_default_plugin),
        cmocka_unit_test(another_profiler_is_not_displaced),
        cmocka_unit_test(a_missed_communicator_is_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
