#include "nn/cuda/kernels/moves.h"
#include "nn/cuda/operations/operations.h"

typedef struct {
    const fl_mask *masks;
} dropout_state;

static bool match(fl_cuda_operation *operation) {
    return operation->node->layer.kind == FL_LAYER_DROPOUT;
}

static size_t mask_bytes(const fl_cuda_operation *operation) {
    return (size_t)fl_cuda_output_extent(operation).rows * sizeof(fl_mask);
}

static void plan(fl_cuda_operation *operation) {
    fl_cuda_post_expect(&operation->engine->post, mask_bytes(operation));
}

static void stage(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    if (!fl_cuda_is_training(engine))
        return;
    const fl_cuda_parcel parcel = fl_cuda_post_add(&engine->post, mask_bytes(operation));
    fl_mask *masks = parcel.host;
    for (int64_t row = 0; row < fl_cuda_output_extent(operation).rows; row++)
        masks[row] =
            fl_mask_of_row(engine->pass->dropout_key, operation->first, row, operation->node->layer.fraction);
    ((dropout_state *)operation->state)->masks = parcel.device;
}

static void drop(fl_cuda_operation *operation, const float *from, fl_cuda_sink to) {
    const fl_extent extent = fl_cuda_output_extent(operation);
    const fl_cuda_drop_arguments arguments = {.from = from,
                                              .masks = ((const dropout_state *)operation->state)->masks,
                                              .to = to.values,
                                              .count = (uint32_t)fl_extent_size(extent),
                                              .area = (uint32_t)fl_extent_area(extent),
                                              .channels = (uint32_t)extent.shape.channels,
                                              .adds = to.adds};
    fl_cuda_launch(operation->engine->main, &fl_cuda_drop, fl_blocks_for(arguments.count), &arguments);
}

static void forward(fl_cuda_operation *operation) {
    const float *input = fl_cuda_input(operation)->values;
    const fl_cuda_sink output = {fl_cuda_output(operation)->values, false};
    if (fl_cuda_is_training(operation->engine))
        drop(operation, input, output);
    else
        fl_cuda_gather_rows(operation->engine->main, input, NULL, 1,
                            fl_extent_size(fl_cuda_output_extent(operation)), output);
}

static void backward(fl_cuda_operation *operation) {
    drop(operation, fl_cuda_output(operation)->gradient,
         fl_cuda_gradient_sink(operation->engine, operation->inputs[0]));
}

const fl_cuda_operation_type fl_cuda_dropout_operation = {.match = match,
                                                          .plan = plan,
                                                          .stage = stage,
                                                          .forward = forward,
                                                          .backward = backward,
                                                          .state_size = sizeof(dropout_state)};
