#include "nn/cuda/kernels/roi_align.h"
#include "nn/cuda/operations/operations.h"

typedef struct {
    const fl_region *regions;
    const int32_t *starts;
} roi_state;

static bool match(fl_cuda_operation *operation) {
    return operation->node->layer.kind == FL_LAYER_ROI_ALIGN;
}

static void plan(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    fl_cuda_post_expect(&engine->post, (size_t)engine->settings.max_regions * sizeof(fl_region));
    fl_cuda_post_expect(&engine->post, (size_t)(engine->settings.max_batch + 1) * sizeof(int32_t));
}

static void stage(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    roi_state *state = operation->state;
    const fl_detector_targets *targets = engine->pass->targets;
    const int64_t pictures = engine->pass->batch->size;
    state->regions =
        fl_cuda_post_copy(&engine->post, targets->regions, (size_t)targets->region_count * sizeof(fl_region));
    const fl_cuda_parcel starts = fl_cuda_post_add(&engine->post, (size_t)(pictures + 1) * sizeof(int32_t));
    for (int32_t picture = 0, region = 0; picture <= pictures; picture++) {
        while (region < targets->region_count && targets->regions[region].picture < picture)
            region++;
        ((int32_t *)starts.host)[picture] = region;
    }
    state->starts = starts.device;
}

static int32_t pack_of(const fl_cuda_operation *operation) {
    return operation->node->shape.channels % FL_WIDE ? 1 : FL_WIDE;
}

static void forward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const fl_extent extent = fl_cuda_output_extent(operation);
    fl_cuda_align_arguments align = {.regions = ((const roi_state *)operation->state)->regions,
                                     .to = fl_cuda_output(operation)->values,
                                     .count = (uint32_t)(fl_extent_size(extent) / pack_of(operation)),
                                     .channels = (int32_t)extent.shape.channels,
                                     .pack = pack_of(operation),
                                     .side = (int32_t)extent.shape.height};
    for (size_t level = 0; level < operation->input_count; level++) {
        align.levels[level] = engine->values[operation->inputs[level]].values;
        align.heights[level] = (int32_t)engine->extents[operation->inputs[level]].shape.height;
        align.widths[level] = (int32_t)engine->extents[operation->inputs[level]].shape.width;
    }
    fl_cuda_launch(engine->main, &fl_cuda_align, fl_blocks_for(align.count), &align);
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const roi_state *state = operation->state;
    for (size_t level = 0; level < operation->input_count; level++) {
        const fl_extent extent = engine->extents[operation->inputs[level]];
        const fl_cuda_sink sink = fl_cuda_gradient_sink(engine, operation->inputs[level]);
        const fl_cuda_unalign_arguments unalign = {.regions = state->regions,
                                                   .starts = state->starts,
                                                   .from = fl_cuda_output(operation)->gradient,
                                                   .to = sink.values,
                                                   .level = (int32_t)level,
                                                   .channels = (int32_t)extent.shape.channels,
                                                   .pack = pack_of(operation),
                                                   .side = (int32_t)operation->node->shape.height,
                                                   .height = (int32_t)extent.shape.height,
                                                   .width = (int32_t)extent.shape.width,
                                                   .adds = sink.adds};
        const int64_t patches = fl_divide_up(extent.shape.height, FL_PATCH_SIDE) *
                                fl_divide_up(extent.shape.width, FL_PATCH_SIDE);
        if (sink.values)
            fl_cuda_launch(engine->main, &fl_cuda_unalign, extent.rows * patches, &unalign);
    }
}

const fl_cuda_operation_type fl_cuda_roi_align_operation = {.match = match,
                                                            .plan = plan,
                                                            .stage = stage,
                                                            .forward = forward,
                                                            .backward = backward,
                                                            .state_size = sizeof(roi_state)};
