/* A tensor of weights as the CPU keeps it, with its gradient and optimiser moments in the same layout. */
#ifndef FL_NN_CPU_PARAMETER_H
#define FL_NN_CPU_PARAMETER_H

#include "nn/backend.h"
#include "nn/cpu/memory.h"

/* PyTorch's rows x channels x kernel x kernel is kept as rows x kernel x span, where a span holds kernel x
 * channels values and then zeros. With a kernel of 1 that is PyTorch's order, with padded rows. */
typedef struct {
    int64_t rows, channels, kernel, span;
} fl_packing;

typedef struct {
    const fl_tensor *tensor;
    fl_packing packing;
    int64_t size; /* of each buffer: whole cache lines */
    float *planes[FL_PLANE_COUNT];
    float *gradient; /* NULL if nothing trains, or if its operation applies the update itself */
} fl_parameter;

/* The packing that changes nothing. */
static inline fl_packing fl_packing_plain(const fl_tensor *tensor) {
    return (fl_packing){1, tensor->size, 1, tensor->size};
}

/* `values` is the whole model's vector, as in fl_backend. Writing also resets the padding. */
void fl_parameter_write(fl_parameter *parameter, fl_plane plane, const void *values);
void fl_parameter_read(const fl_parameter *parameter, fl_plane plane, void *values);

#endif
