/* A convolution's backward pass as products with the matrix of its patches. Without tensor cores, cuDNN's
 * deterministic algorithms for pictures with their channels last take several times as long. */
#ifndef FL_NN_CUDA_UNFOLDED_H
#define FL_NN_CUDA_UNFOLDED_H

#include "nn/cuda/classic.h"

/* Enough for fewer or smaller pictures too. */
size_t fl_unfolded_scratch(const fl_cudnn_slide *slide);

/* As fl_cudnn_convolve, but not for FL_TO_OUTPUT. */
void fl_unfolded_convolve(fl_cuda_lane *lane, fl_cudnn_direction direction, const fl_cudnn_slide *slide,
                          const float *first, const float *second, fl_cuda_sink to);

#endif
