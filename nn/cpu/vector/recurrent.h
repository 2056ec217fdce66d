/* What the fast recurrent operation shares with its cells, which do the element-wise part of a step. */
#ifndef FL_NN_CPU_VECTOR_RECURRENT_H
#define FL_NN_CPU_VECTOR_RECURRENT_H

#include "nn/cpu/vector/kernels.h"
#include "nn/layers/recurrent.h"

#define fl_cell_advance FL_ON_PATH(fl_cell_advance)
#define fl_cell_retreat FL_ON_PATH(fl_cell_retreat)

/* The input's side or the state's. A row of gates is a run of the output's stride for each gate. */
typedef struct {
    fl_parameter *weight, *bias; /* the state's bias may be NULL */
    const fl_activation *source;
    float *transposed;    /* a row of gates for each column of the weight */
    float *biases;        /* a row of gates */
    int64_t *source_rows; /* offsets of rows of the source's stride */

    /* A row of gates for each click. The forward pass leaves the gates, and the backward pass the gradients
     * of their sums. Only a GRU's sides have one each; its state's keeps what the reset gate multiplies. */
    float *gates;
} fl_recurrent_side;

typedef struct {
    fl_recurrent_side sides[FL_GRU_SOURCES];
    int64_t gate_count, gate_stride; /* the latter is from one row of gates to the next */
    int64_t *gate_rows;              /* offsets of rows of gates */
    int64_t *previous_states;        /* by click after the first step: the offset of the state before it */
    float *cells;                    /* LSTM: as the output */
    float *cell_gradients;           /* LSTM: by slot, what the step after passes back to its cell */
    uint64_t weights_version;        /* of `transposed` and `biases` */
} fl_recurrence;

/* One row of the batch. */
typedef struct {
    int64_t row, slot;
    bool is_first, is_last; /* in its session */
} fl_click;

/* Turns a click's products, which lack the biases, into its gates and its state. The state's padding is zero.
 */
void fl_cell_advance(const fl_operation *operation, fl_click at);

/* Replaces a click's gates by the gradients of their sums, and passes back what skipped the gates. */
void fl_cell_retreat(const fl_operation *operation, fl_click at);

#endif
