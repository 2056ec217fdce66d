/* ReLU's kin, sigmoid, tanh and scaling. ReLU itself is part of a tail. */
#include "nn/cuda/kernels/pointwise.h"
#include "nn/cuda/operations/tail.h"

static bool match(fl_cuda_operation *operation) {
    const fl_layer_kind kind = operation->node->layer.kind;
    operation->keeps_inputs = true;
    return kind == FL_LAYER_LEAKY_RELU || kind == FL_LAYER_ELU || kind == FL_LAYER_PRELU ||
           kind == FL_LAYER_SIGMOID || kind == FL_LAYER_TANH || kind == FL_LAYER_SCALE;
}

static fl_cuda_activate_arguments activation_of(const fl_cuda_operation *operation, fl_cuda_sink to) {
    const fl_node *node = operation->node;
    return (fl_cuda_activate_arguments){
        .input = fl_cuda_input(operation)->values,
        .slopes = node->tensor_count ? fl_cuda_tensor(operation->engine, node->first_tensor) : NULL,
        .gradient = fl_cuda_output(operation)->gradient,
        .to = to.values,
        .count = (uint32_t)fl_extent_size(fl_cuda_output_extent(operation)),
        .slope_count = (uint32_t)node->layer.outputs,
        .kind = node->layer.kind,
        .slope = (float)node->layer.slope,
        .adds = to.adds};
}

static void forward(fl_cuda_operation *operation) {
    const fl_cuda_activate_arguments activation =
        activation_of(operation, (fl_cuda_sink){fl_cuda_output(operation)->values, false});
    fl_cuda_launch(operation->engine->main, &fl_cuda_activate, fl_blocks_for(activation.count), &activation);
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const fl_cuda_activate_back_arguments back =
        activation_of(operation, fl_cuda_gradient_sink(engine, operation->inputs[0]));
    fl_cuda_launch(engine->main, &fl_cuda_activate_back, fl_blocks_for(back.count), &back);
    if (back.slopes)
        fl_cuda_run_gate(engine->main, (fl_cuda_gate_arguments){.from = back.gradient},
                         back.count / back.slope_count, back.slope_count,
                         fl_cuda_tensor_sink(engine, operation->node->first_tensor));
}

const fl_cuda_operation_type fl_cuda_activation_operation = {
    .match = match, .forward = forward, .backward = backward};
