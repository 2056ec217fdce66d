#include "nn/cuda/unfolded.h"

#include "nn/cuda/kernels/patches.h"

static int64_t count_positions(const fl_cudnn_slide *slide) {
    return slide->output.rows * slide->output.shape.height * slide->output.shape.width;
}

static int64_t patch_size(const fl_cudnn_slide *slide) {
    return slide->window.kernel * slide->window.kernel * slide->input.shape.channels;
}

static int64_t slice_size(const fl_cudnn_slide *slide) {
    return FL_MIN(count_positions(slide), FL_MAX(1, FL_SLICE_VALUES / patch_size(slide)));
}

size_t fl_unfolded_scratch(const fl_cudnn_slide *slide) {
    return FL_LEAST_SCRATCH + fl_cuda_floats(slice_size(slide) * patch_size(slide));
}

void fl_unfolded_convolve(fl_cuda_lane *lane, fl_cudnn_direction direction, const fl_cudnn_slide *slide,
                          const float *first, const float *second, fl_cuda_sink to) {
    const fl_shape input = slide->input.shape, output = slide->output.shape;
    const int64_t positions = count_positions(slide), size = patch_size(slide);
    const int64_t even_slice = fl_divide_up(positions, fl_divide_up(positions, slice_size(slide)));
    float *matrix = fl_cuda_spare_scratch(lane);
    fl_patches patches = {.height = (int32_t)input.height,
                          .width = (int32_t)input.width,
                          .channels = (int32_t)input.channels,
                          .pack = input.channels % FL_WIDE ? 1 : FL_WIDE,
                          .kernel = (int32_t)slide->window.kernel,
                          .stride = (int32_t)slide->window.stride,
                          .padding = (int32_t)slide->window.padding,
                          .down = (int32_t)output.height,
                          .across = (int32_t)output.width};
    for (; to.values && patches.first < positions; patches.first += patches.count, to.adds = true) {
        patches.count = (int32_t)FL_MIN(even_slice, positions - patches.first);
        const fl_cuda_matrix gradient =
            fl_cuda_dense(second + patches.first * output.channels, patches.count, output.channels);
        if (direction == FL_TO_WEIGHTS) {
            const fl_cuda_unfold_arguments unfold = {first, matrix, patches,
                                                     (uint32_t)(patches.count * size / patches.pack)};
            fl_cuda_launch(lane, &fl_cuda_unfold, fl_blocks_for(unfold.count), &unfold);
            fl_cuda_multiply(lane, fl_cuda_transposed(gradient), fl_cuda_dense(matrix, patches.count, size),
                             to, size);
            continue;
        }
        const fl_cuda_fold_arguments fold = {
            matrix, to.values, patches, (uint32_t)(slide->input.rows * fl_shape_size(input) / patches.pack),
            to.adds};
        fl_cuda_multiply(lane, gradient, fl_cuda_dense(first, output.channels, size),
                         (fl_cuda_sink){matrix, false}, size);
        fl_cuda_launch(lane, &fl_cuda_fold, fl_blocks_for(fold.count), &fold);
    }
}
