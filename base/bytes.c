#include "base/bytes.h"

#include <stdlib.h>
#include <string.h>

enum { HEADER = 64 };
_Static_assert(sizeof(fl_bytes) <= HEADER, "the data follows the header");

static void destroy(fl_bytes *bytes) {
    free(bytes);
}

fl_bytes *fl_bytes_new(size_t size) {
    fl_bytes *bytes = malloc(HEADER + size);
    if (!bytes)
        return NULL;
    bytes->data = (char *)bytes + HEADER;
    bytes->size = size;
    bytes->destroy = destroy;
    atomic_init(&bytes->references, 1);
    return bytes;
}

fl_bytes *fl_bytes_copy(const void *data, size_t size) {
    fl_bytes *bytes = fl_bytes_new(size);
    if (bytes && size > 0)
        memcpy(bytes->data, data, size);
    return bytes;
}

typedef struct {
    fl_bytes part;
    fl_bytes *whole;
} view;

static void destroy_view(fl_bytes *bytes) {
    fl_bytes_release(((view *)bytes)->whole);
    free(bytes);
}

fl_bytes *fl_bytes_view(fl_bytes *whole, size_t offset, size_t size) {
    view *made = malloc(sizeof *made);
    if (!made)
        return NULL;
    made->whole = fl_bytes_retain(whole);
    made->part.data = (char *)whole->data + offset;
    made->part.size = size;
    made->part.destroy = destroy_view;
    atomic_init(&made->part.references, 1);
    return &made->part;
}

fl_bytes *fl_bytes_retain(fl_bytes *bytes) {
    if (bytes)
        atomic_fetch_add(&bytes->references, 1);
    return bytes;
}

void fl_bytes_release(fl_bytes *bytes) {
    if (bytes && atomic_fetch_sub(&bytes->references, 1) == 1)
        bytes->destroy(bytes);
}

void fl_bytes_drop(fl_bytes **bytes) {
    fl_bytes_release(*bytes);
    *bytes = NULL;
}

bool fl_bytes_is_private(const fl_bytes *bytes) {
    return atomic_load(&bytes->references) == 1;
}

bool fl_bytes_make_private(fl_bytes **bytes, size_t size) {
    if (*bytes && (*bytes)->size == size && fl_bytes_is_private(*bytes))
        return true;
    fl_bytes_release(*bytes);
    *bytes = fl_bytes_new(size);
    return *bytes != NULL;
}
