/* The way into every call: the lock, counters, injected faults and handles. */
#include "driver/driver.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct sim_usage usage;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int contenders;
static bool initialised;
static bool inherited; /* From a parent that had initialised. */
static _Thread_local bool calls_forbidden;
static struct sim_counter *counters;

static struct {
    struct sim_fault fault; /* Disarmed while nth is 0. */
    char call[64];
    char hit[64];
    int seen;
} armed;

void driver_lock(void) {
    __atomic_add_fetch(&contenders, 1, __ATOMIC_RELAXED);
    pthread_mutex_lock(&lock);
    __atomic_sub_fetch(&contenders, 1, __ATOMIC_RELAXED);
}

void driver_unlock(void) {
    pthread_mutex_unlock(&lock);
}

void driver_wait(pthread_cond_t *condition) {
    pthread_cond_wait(condition, &lock);
}

void driver_nap(long microseconds) {
    driver_unlock();
    usleep(microseconds);
    driver_lock();
}

bool driver_is_wanted(void) {
    return __atomic_load_n(&contenders, __ATOMIC_RELAXED) > 0;
}

void driver_set_initialised(void) {
    initialised = true;
}

void forbid_calls_on_this_thread(void) {
    calls_forbidden = true;
}

static void unlock_in_child(void) {
    inherited = initialised;
    contenders = 0;
    driver_unlock();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(driver_lock, driver_unlock, unlock_in_child);
}

void sim_tally(struct sim_counter *counter) {
    if (__atomic_fetch_add(&counter->count, 1, __ATOMIC_RELAXED) > 0)
        return;
    do
        counter->next = __atomic_load_n(&counters, __ATOMIC_RELAXED);
    while (!__sync_bool_compare_and_swap(&counters, counter->next, counter));
}

uint64_t sim_count(const char *prefix) {
    uint64_t total = 0;
    for (struct sim_counter *counter = __atomic_load_n(&counters, __ATOMIC_ACQUIRE); counter;
         counter = counter->next)
        if (strncmp(counter->name, prefix, strlen(prefix)) == 0)
            total += __atomic_load_n(&counter->count, __ATOMIC_RELAXED);
    return total;
}

struct sim_usage sim_usage(void) {
    driver_lock();
    struct sim_usage copy = usage;
    driver_unlock();
    return copy;
}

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

CUresult driver_enter(struct sim_counter *call, const void *caller, bool needs_init) {
    SIM_REQUIRE(!calls_forbidden, "%s was called from a host function or a destructor", call->name);
    CUresult injected = sim_note_call(call, caller);
    driver_lock();
    return inherited || (needs_init && !initialised) ? CUDA_ERROR_NOT_INITIALIZED : injected;
}

void driver_leave(const CUresult *entered) {
    (void)entered;
    driver_unlock();
}

void *pool_take(struct pool *pool) {
    struct object *object = pool->first_free ? pool->first_free : sim_new(pool->bytes);
    pool->first_free = object->next_free;
    memset(object, 0, pool->bytes);
    object->live_in = pool;
    ++*pool->live;
    return object;
}

void pool_return(struct pool *pool, void *handle) {
    struct object *object = handle;
    *object = (struct object){.next_free = pool->first_free};
    pool->first_free = object;
    --*pool->live;
}

void *pool_check(const struct pool *pool, void *handle) {
    const struct object *object = handle;
    SIM_REQUIRE(object && object->live_in == pool, "%p is not a live %s", handle, pool->kind);
    return handle;
}
