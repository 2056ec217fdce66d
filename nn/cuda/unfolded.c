#include "nn/cuda/unfolded.h"

#include "nn/cuda/kernels/patches.h"

static int64_t count_positions(const fl_cudnn_slide *slide) {
    return slide->output.rows * slide->output.shape.height * slide->output.shape.width;
}

static int64_t patch_size(const fl_cudnn_slide *slide) {
    return slide->way.down.kernel * slide->way.across.kernel * slide->input.shape.channels;
}

static int64_t slice_size(const fl_cudnn_slide *slide) {
    return FL_MIN(count_positions(slide), FL_MAX(1, FL_SLICE_VALUES / patch_size(slide)));
}

size_t fl_unfolded_scratch(const fl_cudnn_slide *slide) {
    return FL_LEAST_SCRATCH + fl_cuda_floats(slice_size(slide) * patch_size(slide));
}

static void unfold(fl_cuda_lane *lane, const fl_cudnn_slide *slide, fl_patches patches, const float *input) {
    const fl_cuda_unfold_arguments arguments = {input, fl_cuda_spare_scratch(lane), patches,
                                                (uint32_t)(patches.count * patch_size(slide) / patches.pack)};
    fl_cuda_launch(lane, &fl_cuda_unfold, fl_blocks_for(arguments.count), &arguments);
}

static void fold(fl_cuda_lane *lane, const fl_cudnn_slide *slide, fl_patches patches, fl_cuda_sink to) {
    const int64_t values = slide->input.rows * fl_shape_size(slide->input.shape);
    const fl_cuda_fold_arguments arguments = {fl_cuda_spare_scratch(lane), to.values, patches,
                                              (uint32_t)(values / patches.pack), to.adds};
    fl_cuda_launch(lane, &fl_cuda_fold, fl_blocks_for(arguments.count), &arguments);
}

/* Each group has a product, of its columns of the patches and the output, and its rows of the weights. */
static void convolve_slice(fl_cuda_lane *lane, fl_cudnn_direction direction, const fl_cudnn_slide *slide,
                           fl_patches patches, const float *first, const float *second, fl_cuda_sink to) {
    const int64_t pitch = slide->output.shape.channels, outputs = pitch / patches.groups;
    const int64_t size = patch_size(slide) / patches.groups, skipped = patches.first * pitch;
    float *room = fl_cuda_spare_scratch(lane);
    const fl_cuda_matrix matrix = {room, patches.count, size, patch_size(slide), false};
    if (direction == FL_TO_OUTPUT) {
        unfold(lane, slide, patches, first);
        fl_cuda_multiply_parts(lane, patches.groups, matrix,
                               fl_cuda_transposed(fl_cuda_dense(second, outputs, size)),
                               (fl_cuda_sink){to.values + skipped, to.adds}, pitch,
                               (fl_cuda_steps){size, outputs * size, outputs});
        return;
    }
    const fl_cuda_matrix gradient = {second + skipped, patches.count, outputs, pitch, false};
    to.adds |= patches.first > 0;
    if (direction == FL_TO_WEIGHTS) {
        unfold(lane, slide, patches, first);
        fl_cuda_multiply_parts(lane, patches.groups, fl_cuda_transposed(gradient), matrix, to, size,
                               (fl_cuda_steps){outputs, size, outputs * size});
    } else {
        fl_cuda_multiply_parts(lane, patches.groups, gradient, fl_cuda_dense(first, outputs, size),
                               (fl_cuda_sink){room, false}, matrix.pitch,
                               (fl_cuda_steps){outputs, outputs * size, size});
        fold(lane, slide, patches, to);
    }
}

void fl_unfolded_convolve(fl_cuda_lane *lane, fl_cudnn_direction direction, const fl_cudnn_slide *slide,
                          const float *first, const float *second, fl_cuda_sink to) {
    const int64_t positions = count_positions(slide), channels = slide->input.shape.channels / slide->groups;
    const int64_t even_slice = fl_divide_up(positions, fl_divide_up(positions, slice_size(slide)));
    fl_patches patches = {.sides = fl_sides_of(slide),
                          .groups = (int32_t)slide->groups,
                          .channels = (int32_t)channels,
                          .pack = channels % FL_WIDE ? 1 : FL_WIDE};
    for (; to.values && patches.first < positions; patches.first += patches.count) {
        patches.count = (int32_t)FL_MIN(even_slice, positions - patches.first);
        convolve_slice(lane, direction, slide, patches, first, second, to);
    }
}
