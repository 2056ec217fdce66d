/* The sum, product or maximum of inputs of one shape. The sum of two is part of a tail. */
#include "nn/cuda/kernels/pointwise.h"
#include "nn/cuda/operations/operations.h"

static bool match(fl_cuda_operation *operation) {
    operation->keeps_inputs = operation->node->layer.combination != FL_COMBINE_SUM;
    return operation->node->layer.kind == FL_LAYER_ELEMENTWISE;
}

static fl_cuda_combine_arguments combination_of(const fl_cuda_operation *operation, float *output) {
    fl_cuda_combine_arguments combination = {.output = output,
                                             .count =
                                                 (uint32_t)fl_extent_size(fl_cuda_output_extent(operation)),
                                             .input_count = (int32_t)operation->input_count,
                                             .how = operation->node->layer.combination};
    for (size_t i = 0; i < operation->input_count; i++)
        combination.inputs[i] = operation->engine->values[operation->inputs[i]].values;
    return combination;
}

static void forward(fl_cuda_operation *operation) {
    const fl_cuda_combine_arguments combination =
        combination_of(operation, fl_cuda_output(operation)->values);
    fl_cuda_launch(operation->engine->main, &fl_cuda_combine, fl_blocks_for(combination.count), &combination);
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_combine_back_arguments back = combination_of(operation, fl_cuda_output(operation)->gradient);
    for (size_t i = 0; i < operation->input_count; i++) {
        const fl_cuda_sink sink = fl_cuda_gradient_sink(operation->engine, operation->inputs[i]);
        back.gradients[i] = sink.values;
        back.adds[i] = sink.adds;
    }
    fl_cuda_launch(operation->engine->main, &fl_cuda_combine_back, fl_blocks_for(back.count), &back);
}

const fl_cuda_operation_type fl_cuda_elementwise_operation = {
    .match = match, .forward = forward, .backward = backward};
