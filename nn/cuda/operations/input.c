/* Brings a batch's images, pictures or features to the device, with their channels last. */
#include "nn/cuda/kernels/moves.h"
#include "nn/cuda/operations/operations.h"
#include "nn/device.h"

static bool match(fl_cuda_operation *operation) {
    return operation->node->layer.kind == FL_LAYER_INPUT;
}

/* Items are for embeddings to bring. */
static bool has_only_items(const fl_cuda_operation *operation) {
    const fl_graph *graph = operation->engine->graph;
    return graph->sample_kind == FL_SAMPLE_SESSION ||
           (graph->sample_kind == FL_SAMPLE_TABLE && graph->features == 0);
}

static void plan(fl_cuda_operation *operation) {
    if (!has_only_items(operation))
        fl_cuda_post_expect(&operation->engine->post,
                            fl_cuda_floats(fl_extent_size(fl_cuda_output_extent(operation))));
}

static void stage(fl_cuda_operation *operation) {
    if (has_only_items(operation))
        return;
    fl_cuda_post *post = &operation->engine->post;
    const fl_batch *batch = operation->engine->pass->batch;
    const fl_extent extent = fl_cuda_output_extent(operation);
    fl_cuda_transpose_arguments *transpose = operation->state;
    *transpose = (fl_cuda_transpose_arguments){.to = fl_cuda_output(operation)->values,
                                               .count = (uint32_t)fl_extent_size(extent),
                                               .height = (uint32_t)extent.shape.channels,
                                               .width = (uint32_t)fl_extent_area(extent)};
    if (batch->resident) {
        transpose->pixels = batch->resident->pixels;
        transpose->indices = fl_cuda_post_copy(post, batch->indices, (size_t)batch->size * sizeof(uint32_t));
    } else {
        transpose->from = fl_cuda_post_copy(post, batch->inputs, fl_cuda_floats(transpose->count));
    }
}

static void forward(fl_cuda_operation *operation) {
    const fl_cuda_transpose_arguments *transpose = operation->state;
    fl_cuda_launch(operation->engine->main, &fl_cuda_transpose, fl_blocks_for(transpose->count), transpose);
}

const fl_cuda_operation_type fl_cuda_input_operation = {.match = match,
                                                        .plan = plan,
                                                        .stage = stage,
                                                        .forward = forward,
                                                        .state_size = sizeof(fl_cuda_transpose_arguments)};
