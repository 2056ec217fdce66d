/* Convolution by Winograd's method, with cuBLAS for its products. cuDNN's classic calls have none for
 * pictures with their channels last, and without tensor cores it is the faster way. */
#ifndef FL_NN_CUDA_WINOGRAD_H
#define FL_NN_CUDA_WINOGRAD_H

#include "nn/cuda/classic.h"

/* The answer depends on neither the number nor the size of the pictures. */
bool fl_winograd_suits(const fl_cudnn_slide *slide);

/* Enough for any direction, and for fewer or smaller pictures. */
size_t fl_winograd_scratch(const fl_cudnn_slide *slide);

/* As fl_cudnn_convolve. */
void fl_winograd_convolve(fl_cuda_lane *lane, fl_cudnn_direction direction, const fl_cudnn_slide *slide,
                          const float *first, const float *second, fl_cuda_sink to);

#endif
