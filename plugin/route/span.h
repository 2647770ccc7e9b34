/* A run of bytes in the caller's memory. */
#ifndef LAMPO_ROUTE_SPAN_H
#define LAMPO_ROUTE_SPAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct lampo_span {
    uintptr_t start;
    uintptr_t end;
};

static inline struct lampo_span lampo_span_of(const void *data, size_t bytes) {
    return (struct lampo_span){(uintptr_t)data, (uintptr_t)data + bytes};
}

static inline bool lampo_spans_overlap(struct lampo_span a, struct lampo_span b) {
    return a.start < b.end && b.start < a.end;
}

#endif
