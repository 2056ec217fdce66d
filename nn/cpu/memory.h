/* An engine's buffers: reserved while planning, and freed together. */
#ifndef FL_NN_CPU_MEMORY_H
#define FL_NN_CPU_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Floats in a cache line, and so in the widest vector. */
enum { FL_LINE = 16 };

/* Empty when zeroed. A failed reservation sets `failed`, so one check at the end is enough. */
typedef struct {
    struct fl_memory_block *blocks;
    double bytes; /* asked for so far */
    bool failed;
} fl_memory;

/* Zeroed room for `count` items, starting on a cache line. Large buffers take no pages until used. */
void *fl_memory_reserve(fl_memory *memory, int64_t count, size_t item_size);

/* The offsets 0, step, 2 * step and so on. */
int64_t *fl_memory_steps(fl_memory *memory, int64_t count, int64_t step);

void fl_memory_free(fl_memory *memory);

static inline float *fl_memory_floats(fl_memory *memory, int64_t count) {
    return fl_memory_reserve(memory, count, sizeof(float));
}

static inline size_t fl_float_bytes(int64_t count) {
    return (size_t)count * sizeof(float);
}

static inline int64_t fl_round_up(int64_t value, int64_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

#endif
