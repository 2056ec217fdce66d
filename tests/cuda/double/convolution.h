/* A convolution's descriptors, read and checked, for algorithms.c and convolution.c. */
#ifndef FL_TESTS_CUDA_DOUBLE_CONVOLUTION_H
#define FL_TESTS_CUDA_DOUBLE_CONVOLUTION_H

#include "tests/cuda/double/dnn.h"

typedef enum { FL_DOUBLE_FORWARD, FL_DOUBLE_BACKWARD_DATA, FL_DOUBLE_BACKWARD_FILTER } fl_double_direction;

/* Each tensor stands for its gradient too. */
typedef struct {
    fl_double_tensor x, filter, y;
    int pad_h, pad_w, stride_h, stride_w;
    cudnnMathType_t math;
} fl_double_convolution;

fl_double_convolution fl_double_read_convolution(cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t filter,
                                                 cudnnConvolutionDescriptor_t descriptor,
                                                 cudnnTensorDescriptor_t y);

/* Refuses an algorithm that a search would not offer, or a workspace too short for it, and counts its use.
 * Returns how much of the workspace it overwrites. */
size_t fl_double_use_algorithm(const fl_double_convolution *convolution, fl_double_direction direction,
                               int algorithm, const void *workspace, size_t bytes);

bool fl_double_algorithm_refuses(fl_double_direction direction, int algorithm);

#endif
