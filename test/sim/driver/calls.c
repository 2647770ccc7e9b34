/* The way into every call: the lock, counters and handles. */
#include "driver/driver.h"

#include <string.h>
#include <unistd.h>

struct sim_usage usage;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int contenders;
static bool initialised;
static bool inherited; /* From a parent that had initialised. */
static _Thread_local bool calls_forbidden;
static struct sim_counter *counters;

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
