/* An engine's memory. Its device buffers are listed first and allocated together, so that those which are
 * never in use at once can share an allocation, and so that running out can name the whole need. */
#ifndef FL_NN_CUDA_MEMORY_H
#define FL_NN_CUDA_MEMORY_H

#include "nn/cuda/lane.h"

/* Work whose memory would grow too large is done in slices of about so many values. Tests take fewer. */
#ifndef FL_SLICE_VALUES
#define FL_SLICE_VALUES (1 << 25)
#endif

/* The first and last moments of a step, on any one scale, at which a buffer is in use. */
typedef struct {
    size_t first, last;
} fl_cuda_life;

#define FL_FOR_EVER ((fl_cuda_life){0, SIZE_MAX})

typedef struct fl_cuda_buffer fl_cuda_buffer;
typedef struct fl_cuda_block fl_cuda_block;

/* Empty when all but `fault` is zero. */
typedef struct {
    fl_cuda_fault *fault;
    fl_cuda_buffer *buffers;
    size_t count, capacity;
    fl_cuda_block *blocks;
} fl_cuda_memory;

/* Lists a buffer. `pointer` is the address of a pointer of any type, which the commit sets. */
void fl_cuda_memory_ask(fl_cuda_memory *memory, void *pointer, size_t bytes, fl_cuda_life life);
void fl_cuda_memory_commit(fl_cuda_memory *memory);

/* Host memory, at once, or NULL after a failure. The first is zeroed. */
void *fl_cuda_memory_host(fl_cuda_memory *memory, size_t count, size_t size);
void *fl_cuda_memory_pinned(fl_cuda_memory *memory, size_t bytes);

/* For cuDNN's working memory, whose size for a shape is not bounded by that for the largest. If the device
 * buffer has fewer bytes than are needed, another of at least twice the size takes its place, without its
 * contents. The old one is kept, for queued and recorded steps still use it. */
void fl_cuda_memory_enlarge(fl_cuda_memory *memory, void **buffer, size_t *bytes, size_t needed);

void fl_cuda_memory_free(fl_cuda_memory *memory);

/* Allocates `bytes` of the `needed` that an engine still lacks, outside any list. NULL after a failure. */
void *fl_cuda_allocate(fl_cuda_fault *fault, size_t bytes, size_t needed);

static inline size_t fl_cuda_floats(int64_t count) {
    return (size_t)count * sizeof(float);
}

static inline double fl_mebibytes(size_t bytes) {
    return (double)bytes / (1 << 20);
}

#endif
