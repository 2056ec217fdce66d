/* One step of a GRU, an LSTM or an RNN, between its matrix products. There is a thread for each of the
 * `count` values of the states that the step finds. */
#ifndef FL_NN_CUDA_KERNELS_CELLS_H
#define FL_NN_CUDA_KERNELS_CELLS_H

#include "nn/cuda/kernels/kernel.h"
#include "nn/layer.h"

/* Each array has a row for each step of each sequence. */
typedef struct {
    float *gates;           /* the input's products, then the gates, and at last those products' gradients */
    float *states, *before; /* after the step, and before it */
    float *memory;          /* an LSTM's cells; what a GRU's reset gate multiplies; NULL for an RNN */
} fl_cell_rows;

/* The sequence in slot s has row first + s * spacing, and had earlier + s * spacing in the step before. */
typedef struct {
    uint32_t count;
    int32_t size, gate_count;
    int32_t first, earlier, spacing; /* `earlier` is -1 in the first step */
    fl_layer_kind kind;
} fl_cell_step;

typedef struct {
    fl_cell_rows rows;
    const float *products;                /* of the state, by slot; not read in the first step */
    const float *input_bias, *state_bias; /* the second may be NULL */
    float *copy;                          /* also gets the states, by slot; or NULL */
    fl_cell_step step;
    float forget_bias;
} fl_cuda_cell_arguments;
FL_DECLARE_KERNEL(fl_cuda_cell);

/* The two `carried` arrays are by slot. They hold what the next step passed back to the first `continuing`
 * values, and get what this one passes back other than through the state's product: a GRU to its state, and
 * an LSTM to its cells. */
typedef struct {
    fl_cell_rows rows;
    const float
        *gradient; /* of this step's states from the layer's readers, with slots `pitch` apart; or NULL */
    float *state_gradients; /* a GRU's, by row: of the state's products. Elsewhere they equal the input's */
    float *carried, *carried_cells;
    fl_cell_step step;
    uint32_t continuing;
    int32_t pitch;
} fl_cuda_cell_back_arguments;
FL_DECLARE_KERNEL(fl_cuda_cell_back);

#endif
