#ifndef FL_NN_CUDA_KERNELS_ROI_ALIGN_H
#define FL_NN_CUDA_KERNELS_ROI_ALIGN_H

#include "nn/cuda/kernels/kernel.h"
#include "nn/detection/settings.h"
#include "nn/detection/targets.h"

/* A thread for each pack of `pack` channels of each bin, `count` in all. */
typedef struct {
    const fl_region *regions;
    const float *levels[FL_MAX_LEVELS];
    float *to;
    uint32_t count;
    int32_t channels, pack, side;
    int32_t heights[FL_MAX_LEVELS], widths[FL_MAX_LEVELS];
} fl_cuda_align_arguments;
FL_DECLARE_KERNEL(fl_cuda_align);

/* The backward pass for one level. Each cell gathers from the regions that cover it, in their order, so no
 * atomics are needed. A block takes a square patch of a picture's cells. */
enum { FL_PATCH_SIDE = 2 };

typedef struct {
    const fl_region *regions;
    const int32_t *starts; /* each picture's first region, then their number */
    const float *from;
    float *to;
    int32_t level, channels, pack, side, height, width;
    bool adds;
} fl_cuda_unalign_arguments;
FL_DECLARE_KERNEL(fl_cuda_unalign);

#endif
