#include "nn/cuda/kernels/reduction.h"
#include "nn/cuda/operations/operations.h"

enum { VALUES_IN_THREAD = 16 }; /* at least, before a team grows */

typedef struct {
    int32_t *winners;
} reduction_state;

static bool match(fl_cuda_operation *operation) {
    const fl_layer *layer = &operation->node->layer;
    operation->keeps_inputs =
        layer->combination == FL_COMBINE_ABSOLUTE_SUM || layer->combination == FL_COMBINE_SQUARE_SUM;
    return layer->kind == FL_LAYER_REDUCTION;
}

static void plan(fl_cuda_operation *operation) {
    reduction_state *state = operation->state;
    if (operation->node->layer.combination == FL_COMBINE_MAX)
        fl_cuda_ask_kept(operation, &state->winners,
                         (size_t)fl_extent_size(fl_cuda_output_extent(operation)) * sizeof *state->winners);
}

static fl_cuda_reduce_arguments reduction_of(const fl_cuda_operation *operation, fl_cuda_sink to,
                                             fl_extent written) {
    const fl_shape in = fl_cuda_input_extent(operation).shape, out = operation->node->shape;
    int32_t team = 1;
    while (team < FL_THREADS && 2 * team * VALUES_IN_THREAD <= fl_shape_size(in) / fl_shape_size(out))
        team *= 2;
    return (fl_cuda_reduce_arguments){
        .input = fl_cuda_input(operation)->values,
        .gradient = fl_cuda_output(operation)->gradient,
        .to = to.values,
        .winners = ((const reduction_state *)operation->state)->winners,
        .count = (uint32_t)fl_extent_size(written),
        .team = team,
        .box = {(int32_t)(in.channels / out.channels), (int32_t)(in.height / out.height),
                (int32_t)(in.width / out.width)},
        .output = {(int32_t)out.channels, (int32_t)out.height, (int32_t)out.width},
        .how = operation->node->layer.combination,
        .adds = to.adds};
}

static void forward(fl_cuda_operation *operation) {
    const fl_cuda_reduce_arguments reduction =
        reduction_of(operation, (fl_cuda_sink){fl_cuda_output(operation)->values, false},
                     fl_cuda_output_extent(operation));
    fl_cuda_launch(operation->engine->main, &fl_cuda_reduce,
                   fl_blocks_for((int64_t)reduction.count * reduction.team), &reduction);
}

static void backward(fl_cuda_operation *operation) {
    const fl_cuda_reduce_back_arguments back =
        reduction_of(operation, fl_cuda_gradient_sink(operation->engine, operation->inputs[0]),
                     fl_cuda_input_extent(operation));
    fl_cuda_launch(operation->engine->main, &fl_cuda_reduce_back, fl_blocks_for(back.count), &back);
}

const fl_cuda_operation_type fl_cuda_reduction_operation = {.match = match,
                                                            .plan = plan,
                                                            .forward = forward,
                                                            .backward = backward,
                                                            .state_size = sizeof(reduction_state)};
