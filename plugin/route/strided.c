#include "route/strided.h"

#include "route/call.h"
#include "route/layout.h"

_Static_assert(LAMPO_MAX_FIELDS == LAMPO_STRIDED_FIELDS, "lampo.h states the kernel's limit");

enum { WORD_BYTES = 8, MOST_BYTES = 1 << 30 };

/* Strides this large cannot lie in any GPU's memory, and smaller ones cannot overflow. */
static const uint64_t most_stride = UINT64_C(1) << 40;

struct axis {
    uint64_t stride;
    uint64_t length;
};

/* Rows are apart if one axis steps over a whole row, and the other over the whole of the first. */
static bool steps_over(struct axis inner, struct axis outer, uint64_t row) {
    return (inner.length == 1 || inner.stride >= row) &&
           (outer.length == 1 || (unsigned __int128)outer.stride >=
                                     (unsigned __int128)inner.stride * (inner.length - 1) + row);
}

static const char *fault(const lampoField_t *field, size_t entries, int ranks) {
    size_t element = lampo_type_bytes(field->type);
    struct axis by_entry = {field->recvEntryStride, entries};
    struct axis by_peer = {field->recvPeerStride, ranks};
    if (element == 0)
        return "a field's type is unknown";
    if (field->count > MOST_BYTES / element)
        return "more than 1 GiB would go to each peer";
    if (field->count == 0 || entries == 0)
        return NULL;
    if (!field->send || !field->recv ||
        ((uintptr_t)field->send | (uintptr_t)field->recv) % element != 0)
        return "a field's buffers must be aligned for its type, and not NULL";
    if ((field->sendEntryStride | field->sendPeerStride | by_entry.stride | by_peer.stride) >=
        most_stride)
        return "a stride is negative or too large";
    if (field->send == field->recv)
        return "a field cannot be exchanged in place";
    if (!steps_over(by_entry, by_peer, field->count) &&
        !steps_over(by_peer, by_entry, field->count))
        return "a field's receive strides make rows overlap or interleave";
    return NULL;
}

static struct lampo_strided_tensor tensor(const void *data, size_t entry_stride, size_t peer_stride,
                                          size_t element) {
    return (struct lampo_strided_tensor){(char *)data, entry_stride * element,
                                         peer_stride * element};
}

static uint64_t low_bits(struct lampo_strided_tensor tensor) {
    return (uintptr_t)tensor.data | tensor.entry_stride | tensor.peer_stride;
}

const char *lampo_strided_shape(struct lampo_strided_shape *shape, const lampoField_t *fields,
                                int field_count, size_t entries, int ranks) {
    if (!fields || field_count < 1 || field_count > LAMPO_MAX_FIELDS)
        return "there must be 1 to 4 fields";
    *shape = (struct lampo_strided_shape){0};
    uint64_t entry_bytes = 0;
    uint64_t bits = 0;
    for (int i = 0; i < LAMPO_MAX_FIELDS; i++) {
        shape->row_start[i] = entry_bytes;
        if (i >= field_count)
            continue;
        const lampoField_t *field = &fields[i];
        const char *why = fault(field, entries, ranks);
        if (why)
            return why;
        size_t element = lampo_type_bytes(field->type);
        shape->send[i] =
            tensor(field->send, field->sendEntryStride, field->sendPeerStride, element);
        shape->recv[i] =
            tensor(field->recv, field->recvEntryStride, field->recvPeerStride, element);
        shape->row_bytes[i] = field->count * element;
        entry_bytes += lampo_round_up(shape->row_bytes[i], WORD_BYTES);
        bits |= low_bits(shape->send[i]) | low_bits(shape->recv[i]) | shape->row_bytes[i];
    }
    if (entry_bytes > 0 && entries > MOST_BYTES / entry_bytes)
        return "more than 1 GiB would go to each peer";
    shape->entry_bytes = entry_bytes;
    shape->entries_per_byte = entry_bytes > 0 ? UINT64_MAX / entry_bytes + 1 : 0;
    shape->bytes = entry_bytes * entries;
    shape->regular = bits % WORD_BYTES == 0;
    return NULL;
}
