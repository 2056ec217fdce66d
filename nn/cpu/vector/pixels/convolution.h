/* A convolution or a linear layer as one operation with what follows it: a batch norm that is only a scale
 * and a shift, an add, and a ReLU. */
#ifndef FL_NN_CPU_VECTOR_PIXELS_CONVOLUTION_H
#define FL_NN_CPU_VECTOR_PIXELS_CONVOLUTION_H

#include "nn/cpu/convolution.h"
#include "nn/cpu/vector/pixels/pixels.h"

#define fl_describe_sampled_patches FL_ON_PATH(fl_describe_sampled_patches)
#define fl_gather_sampled_patches FL_ON_PATH(fl_gather_sampled_patches)
#define fl_scatter_sampled_patches FL_ON_PATH(fl_scatter_sampled_patches)

/* Where only the output's `support` has a gradient, the backward pass is that of a 1x1 convolution over the
 * patches that those pixels read. This is that convolution, for so many of them. */
fl_convolution fl_describe_sampled_patches(const fl_operation *operation, int64_t count);

/* The first copies the input's values into the patches. The second adds the patches to its gradient. */
void fl_gather_sampled_patches(const fl_operation *operation, float *patches);
void fl_scatter_sampled_patches(const fl_operation *operation, const float *patches);

#endif
