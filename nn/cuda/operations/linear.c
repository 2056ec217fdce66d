/* A linear layer, or a convolution of one cell, which is a linear layer at each position. */
#include "nn/cuda/operations/tail.h"

static bool match(fl_cuda_operation *operation) {
    if (operation->node->layer.kind != FL_LAYER_LINEAR && !fl_cuda_is_pointwise(operation->node))
        return false;
    operation->keeps_inputs = fl_cuda_learns(operation->engine, operation->node->first_tensor);
    fl_cuda_tail_match(operation, true);
    return true;
}

static fl_cuda_matrix input_of(const fl_cuda_operation *operation) {
    const fl_extent output = fl_cuda_output_extent(operation);
    const int64_t rows = output.rows * fl_extent_area(output);
    return fl_cuda_dense(fl_cuda_input(operation)->values, rows,
                         fl_extent_size(fl_cuda_input_extent(operation)) / rows);
}

static fl_cuda_matrix weights_of(const fl_cuda_operation *operation) {
    return fl_cuda_dense(fl_cuda_tensor(operation->engine, operation->node->first_tensor),
                         operation->node->shape.channels, input_of(operation).columns);
}

static void forward(fl_cuda_operation *operation) {
    const fl_cuda_matrix weights = weights_of(operation);
    float *output = fl_cuda_output(operation)->values;
    fl_cuda_multiply(operation->engine->main, input_of(operation), fl_cuda_transposed(weights),
                     (fl_cuda_sink){output, false}, weights.rows);
    fl_cuda_tail_forward(operation,
                         (fl_cuda_finish_arguments){.from = output, .bias = fl_cuda_bias(operation)});
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const fl_cuda_matrix input = input_of(operation), weights = weights_of(operation);
    const fl_cuda_matrix gradient =
        fl_cuda_dense(fl_cuda_output(operation)->gradient, input.rows, weights.rows);
    fl_cuda_tail_backward(operation, fl_cuda_bias_sink(operation));
    fl_cuda_follow(engine->side, engine->main);
    fl_cuda_multiply(engine->main, gradient, weights, fl_cuda_gradient_sink(engine, operation->inputs[0]),
                     input.columns);
    fl_cuda_multiply(engine->side, fl_cuda_transposed(gradient), input,
                     fl_cuda_tensor_sink(engine, operation->node->first_tensor), input.columns);
}

const fl_cuda_operation_type fl_cuda_linear_operation = {
    .match = match, .forward = forward, .backward = backward};
