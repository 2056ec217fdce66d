#include "nn/cuda/operations/tail.h"

#include "nn/cuda/unfolded.h"
#include "nn/cuda/winograd.h"

typedef enum { BY_CUDNN, BY_WINOGRAD, BY_UNFOLDING } method;

static method method_of(const fl_cuda_operation *operation, fl_cudnn_direction direction) {
    const fl_cudnn_slide slide = fl_cuda_slide(operation);
    if (operation->node->irregular)
        return BY_UNFOLDING;
    if (operation->engine->settings.tf32)
        return BY_CUDNN;
    if (fl_winograd_suits(&slide))
        return BY_WINOGRAD;
    return direction == FL_TO_OUTPUT ? BY_CUDNN : BY_UNFOLDING;
}

void fl_cuda_ask_convolution_scratch(fl_cuda_operation *operation, fl_cudnn_direction direction) {
    fl_cuda_engine *engine = operation->engine;
    const fl_cudnn_slide slide = fl_cuda_slide(operation);
    const method way = method_of(operation, direction);
    if (way == BY_CUDNN)
        fl_cuda_ask_scratch(engine,
                            fl_cudnn_convolution_scratch(engine->cudnn, engine->main, direction, &slide));
    else
        fl_cuda_ask_scratch(engine,
                            way == BY_WINOGRAD ? fl_winograd_scratch(&slide) : fl_unfolded_scratch(&slide));
}

void fl_cuda_convolution_plan(fl_cuda_operation *operation) {
    operation->keeps_inputs = fl_cuda_learns(operation->engine, operation->node->first_tensor);
    fl_cuda_ask_convolution_scratch(operation, FL_TO_OUTPUT);
    if (operation->keeps_inputs)
        fl_cuda_ask_convolution_scratch(operation, FL_TO_WEIGHTS);
    if (fl_cuda_input(operation)->needs_gradient)
        fl_cuda_ask_convolution_scratch(operation, FL_TO_INPUT);
}

static void convolve(const fl_cuda_operation *operation, fl_cuda_lane *lane, fl_cudnn_direction direction,
                     const float *first, const float *second, fl_cuda_sink to) {
    const fl_cudnn_slide slide = fl_cuda_slide(operation);
    const method way = method_of(operation, direction);
    if (way == BY_CUDNN)
        fl_cudnn_convolve(operation->engine->cudnn, lane, direction, &slide, first, second, to);
    else if (way == BY_WINOGRAD)
        fl_winograd_convolve(lane, direction, &slide, first, second, to);
    else
        fl_unfolded_convolve(lane, direction, &slide, first, second, to);
}

void fl_cuda_convolve(fl_cuda_operation *operation, float *output) {
    fl_cuda_engine *engine = operation->engine;
    convolve(operation, engine->main, FL_TO_OUTPUT, fl_cuda_input(operation)->values,
             fl_cuda_tensor(engine, operation->node->first_tensor), (fl_cuda_sink){output, false});
}

void fl_cuda_convolve_back(fl_cuda_operation *operation, const float *gradient) {
    fl_cuda_engine *engine = operation->engine;
    const size_t weights = operation->node->first_tensor;
    const fl_cuda_sink input = fl_cuda_gradient_sink(engine, operation->inputs[0]);
    fl_cuda_lane *for_weights = input.values ? engine->side : engine->main;
    fl_cuda_follow(for_weights, engine->main);
    convolve(operation, engine->main, FL_TO_INPUT, fl_cuda_tensor(engine, weights), gradient, input);
    convolve(operation, for_weights, FL_TO_WEIGHTS, fl_cuda_input(operation)->values, gradient,
             fl_cuda_tensor_sink(engine, weights));
}

static bool match(fl_cuda_operation *operation) {
    if (operation->node->layer.kind != FL_LAYER_CONVOLUTION)
        return false;
    fl_cuda_tail_match(operation, true);
    return true;
}

static void forward(fl_cuda_operation *operation) {
    float *output = fl_cuda_output(operation)->values;
    fl_cuda_convolve(operation, output);
    fl_cuda_tail_forward(operation,
                         (fl_cuda_finish_arguments){.from = output, .bias = fl_cuda_bias(operation)});
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_tail_backward(operation, fl_cuda_bias_sink(operation));
    fl_cuda_convolve_back(operation, fl_cuda_output(operation)->gradient);
}

const fl_cuda_operation_type fl_cuda_convolution_operation = {
    .match = match, .plan = fl_cuda_convolution_plan, .forward = forward, .backward = backward};
