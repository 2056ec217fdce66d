/* A convolution as products with the matrix of its patches. It takes groups and any window. It also serves
 * the backward pass of plain ones, for which cuDNN's deterministic algorithms, without tensor cores and with
 * channels last, take several times as long. */
#ifndef FL_NN_CUDA_UNFOLDED_H
#define FL_NN_CUDA_UNFOLDED_H

#include "nn/cuda/classic.h"

/* Enough for fewer or smaller pictures too. */
size_t fl_unfolded_scratch(const fl_cudnn_slide *slide);

/* As fl_cudnn_convolve. */
void fl_unfolded_convolve(fl_cuda_lane *lane, fl_cudnn_direction direction, const fl_cudnn_slide *slide,
                          const float *first, const float *second, fl_cuda_sink to);

#endif
