/* The one injected fault that a process can have armed. */
#include "driver/driver.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
    struct sim_fault fault; /* Disarmed while nth is 0. */
    char call[64];
    char hit[64];
    int seen;
} armed;

static void copy_without_version(char to[64], const char *call) {
    snprintf(to, 64, "%.*s", (int)strcspn(call, "_"), call);
}

static void arm(const struct sim_fault *fault) {
    driver_lock();
    if (fault) {
        memset(&armed, 0, sizeof armed);
        armed.fault = *fault;
        copy_without_version(armed.call, fault->call ? fault->call : "any");
    } else {
        armed.fault.nth = 0;
    }
    driver_unlock();
}

void sim_fail(const struct sim_fault *fault) {
    sim_machine(); /* So that SIM_FAIL does not replace this one later. */
    arm(fault);
}

void arm_fault_from_text(const char *text) {
    if (!text || !*text)
        return;
    char call[64];
    size_t length = strcspn(text, ":");
    SIM_REQUIRE(text[length], "SIM_FAIL=%s is not CALL:NTH[:HOW]", text);
    snprintf(call, sizeof call, "%.*s", (int)length, text);
    char *how = NULL;
    struct sim_fault fault = {.call = call, .nth = (int)strtol(text + length + 1, &how, 10)};
    fault.die = strcmp(how, ":die") == 0;
    fault.error = *how ? (int)strtol(how + 1, NULL, 10) : 0;
    arm(&fault);
}

const char *sim_failed_call(void) {
    driver_lock();
    const char *hit = armed.hit[0] ? armed.hit : NULL;
    driver_unlock();
    return hit;
}

static bool is_counted_caller(const void *caller, bool any_caller) {
    Dl_info object;
    const char *name = dladdr(caller, &object) ? basename(object.dli_fname) : "";
    return any_caller ? !strstr(name, "libnccl.so") : strstr(name, "liblampo") != NULL;
}

static int apply_fault(const char *call) {
    const struct sim_fault *fault = &armed.fault;
    char name[64];
    copy_without_version(name, call);
    if (fault->nth == 0 || (strcmp(armed.call, "any") != 0 && strcmp(armed.call, name) != 0))
        return 0;
    if (++armed.seen != fault->nth)
        return 0;
    if (fault->die)
        raise(SIGKILL);
    memcpy(armed.hit, name, sizeof name);
    return fault->error ? fault->error : CUDA_ERROR_UNKNOWN;
}

int sim_note_call(struct sim_counter *call, const void *caller) {
    sim_machine();
    sim_tally(call);
    /* dladdr takes the loader's lock, so it must run outside ours. */
    if (!__atomic_load_n(&armed.fault.nth, __ATOMIC_RELAXED) ||
        !is_counted_caller(caller, armed.fault.any_caller))
        return 0;
    driver_lock();
    int error = apply_fault(call->name);
    driver_unlock();
    return error;
}
