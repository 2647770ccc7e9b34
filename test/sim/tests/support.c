#include "tests/support.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <cmocka.h>

enum { TIME_LIMIT_SECONDS = 60 };

void expect(bool holds, const char *text, int line) {
    if (holds)
        return;
    fprintf(stderr, "line %d: expected %s\n", line, text);
    _exit(1);
}

static bool reports(const char *output, const char *violation) {
    const char *report = strstr(output, "simulator: ");
    return report && strstr(report, violation) && strstr(report, "SIM_SEED=");
}

static void run_in_child(void **state) {
    const struct scenario *scenario = *state;
    const int log = memfd_create("log", 0);
    const pid_t child = fork();
    if (child == 0) {
        dup2(log, STDERR_FILENO);
        signal(SIGSEGV, SIG_DFL);
        alarm(TIME_LIMIT_SECONDS);
        scenario->run();
        _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    char output[4096] = "";
    assert_true(pread(log, output, sizeof output - 1, 0) >= 0);
    close(log);
    if (scenario->violation ? !status || !reports(output, scenario->violation) : status)
        fail_msg("status %#x, output: %s", status, output);
}

int run_scenarios(const struct scenario *scenarios, size_t count) {
    struct CMUnitTest tests[count];
    for (size_t i = 0; i < count; i++)
        tests[i] = (struct CMUnitTest){scenarios[i].name, run_in_child,
                                       .initial_state = (void *)&scenarios[i]};
    return _cmocka_run_group_tests("simulator", tests, count, NULL, NULL);
}

CUstream use_device(int device) {
    CUcontext context = NULL;
    CUstream stream = NULL;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

uint32_t *new_words(size_t count) {
    uint32_t *words = NULL;
    OK(cuMemHostAlloc((void **)&words, count * sizeof(uint32_t), 0));
    for (size_t i = 0; i < count; i++)
        words[i] = 0;
    return words;
}

static void wait_at_gate(void *gate) {
    while (!__atomic_load_n((uint32_t *)gate, __ATOMIC_ACQUIRE))
        usleep(200);
}

uint32_t *close_gate(CUstream stream) {
    uint32_t *gate = new_words(1);
    OK(cuLaunchHostFunc(stream, wait_at_gate, gate));
    return gate;
}

void open_gate(uint32_t *gate) { // NOLINT(readability-non-const-parameter)
    __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
}

bool stays_busy(CUstream stream) {
    cuStreamQuery(stream);
    usleep(20000);
    return cuStreamQuery(stream) == CUDA_ERROR_NOT_READY;
}
