#include "holdings.h"

#include "harness/harness.h"

#include <dirent.h>

static int entries_in(const char *path) {
    DIR *folder = opendir(path);
    EXPECT(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

struct holdings holdings_now(void) {
    return (struct holdings){sim_usage(), entries_in("/proc/self/fd"),
                             entries_in("/proc/self/task")};
}

/* The name of something of which more is held than before, or NULL. */
static const char *leak_since(const struct holdings *before) {
    struct holdings now = holdings_now();
#define LEAK(field) \
    { #field, now.field> before->field }
    const struct {
        const char *name;
        bool leaked;
    } kinds[] = {LEAK(gpu.device_bytes), LEAK(gpu.handles),           LEAK(gpu.reservations),
                 LEAK(gpu.mappings),     LEAK(gpu.multicast_objects), LEAK(gpu.streams),
                 LEAK(gpu.events),       LEAK(gpu.context_retains),   LEAK(descriptors),
                 LEAK(threads)};
#undef LEAK
    for (size_t kind = 0; kind < LENGTH(kinds); kind++)
        if (kinds[kind].leaked)
            return kinds[kind].name;
    return NULL;
}

void expect_holdings(const struct holdings *before) {
    double deadline = seconds_now() + 10;
    for (const char *leak; (leak = leak_since(before)); sleep_ms(1))
        if (seconds_now() > deadline)
            FAIL("%s leaked", leak);
}
