/* cuDNN's GRU, of one layer and one direction, on sequences packed by step:
 *
 *   r = sigmoid(W_r x + b_Wr + R_r h + b_Rr)        n = tanh(W_n x + b_Wn + r (R_n h + b_Rn))
 *   z = sigmoid(W_z x + b_Wz + R_z h + b_Rz)        h' = (1 - z) n + z h
 *
 * Its linear layers 0 to 5 are W_r, W_z, W_n, R_r, R_z and R_n, each stored by rows. The weight space holds
 * those matrices in that order, and then their biases. */
#ifndef FL_TESTS_CUDA_DOUBLE_GRU_H
#define FL_TESTS_CUDA_DOUBLE_GRU_H

#include "tests/cuda/double/dnn.h"

enum { FL_DOUBLE_GATES = 3 };

typedef struct {
    int64_t inputs, hidden;
    int64_t sequences, steps, rows;
    bool tf32;
    float *x, *y, *dx, *dy, *weights; /* the last is the gradient, when that is being found */
    void *workspace, *reserve;        /* no reserve in inference */
    size_t workspace_bytes;
    const int32_t *device_lengths;
    int lengths[]; /* longest first */
} fl_double_gru;

/* In floats, from the start of the weight space. "Bias 6" is its end. */
int64_t fl_double_gru_matrix(const fl_double_gru *gru, int linear_layer);
int64_t fl_double_gru_bias(const fl_double_gru *gru, int linear_layer);

size_t fl_double_gru_reserve_bytes(const fl_double_gru *gru);

/* Tasks, whose argument is an fl_double_gru. Each must follow the one before, with the same reserve. */
void fl_double_gru_forward(const void *arguments);
void fl_double_gru_backward_data(const void *arguments);
void fl_double_gru_backward_weights(const void *arguments);

#endif
