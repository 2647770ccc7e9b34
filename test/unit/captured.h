/* cmocka, with helpers for tests of text: what is logged, printed or read from the environment. */
#ifndef LAMPO_TEST_CAPTURED_H
#define LAMPO_TEST_CAPTURED_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* What `action` writes on stderr. The text lasts until the next call. */
static inline const char *captured(void (*action)(void)) {
    static char text[1 << 16];
    int file = memfd_create("stderr", 0), saved = dup(STDERR_FILENO);
    dup2(file, STDERR_FILENO);
    action();
    dup2(saved, STDERR_FILENO);
    ssize_t length = pread(file, text, sizeof text - 1, 0);
    assert_true(length >= 0);
    text[length] = '\0';
    close(file);
    close(saved);
    return text;
}

static inline int count_of(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static inline void assert_has(const char *text, const char *part) {
    if (!text)
        fail_msg("no text to find \"%s\" in", part);
    else if (!strstr(text, part))
        fail_msg("\"%s\" is not in:\n%s", part, text);
}

static inline int clear_environment(void **state) {
    (void)state;
    return clearenv();
}

#define IN_CLEAN_ENVIRONMENT(test) cmocka_unit_test_setup(test, clear_environment)

#endif
