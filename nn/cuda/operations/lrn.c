/* Local response normalisation. cuDNN's has no form within a channel, and spans at most 16 channels. */
#include "nn/cuda/kernels/lrn.h"
#include "nn/cuda/operations/operations.h"

typedef struct {
    float *bases;
} lrn_state;

static bool match(fl_cuda_operation *operation) {
    operation->keeps_inputs = operation->keeps_output = true;
    return operation->node->layer.kind == FL_LAYER_LRN;
}

static void plan(fl_cuda_operation *operation) {
    fl_cuda_ask_kept(operation, &((lrn_state *)operation->state)->bases,
                     fl_cuda_floats(fl_extent_size(fl_cuda_output_extent(operation))));
}

static void run(const fl_cuda_operation *operation, const fl_kernel *kernel, fl_cuda_sink to_input) {
    const fl_lrn lrn = operation->node->layer.lrn;
    const fl_extent extent = fl_cuda_output_extent(operation);
    const int32_t reach = (int32_t)(lrn.size / 2);
    const fl_cuda_lrn_arguments arguments = {
        .input = fl_cuda_input(operation)->values,
        .bases = ((const lrn_state *)operation->state)->bases,
        .output = fl_cuda_output(operation)->values,
        .gradient = fl_cuda_output(operation)->gradient,
        .to = to_input.values,
        .count = (uint32_t)fl_extent_size(extent),
        .channels = (int32_t)extent.shape.channels,
        .height = (int32_t)extent.shape.height,
        .width = (int32_t)extent.shape.width,
        .channel_reach = lrn.within_channel ? 0 : reach,
        .pixel_reach = lrn.within_channel ? reach : 0,
        .share = (float)(lrn.alpha / (double)(lrn.within_channel ? lrn.size * lrn.size : lrn.size)),
        .beta = (float)lrn.beta,
        .bias = (float)lrn.bias,
        .adds = to_input.adds};
    fl_cuda_launch(operation->engine->main, kernel, fl_blocks_for(arguments.count), &arguments);
}

static void forward(fl_cuda_operation *operation) {
    run(operation, &fl_cuda_lrn, (fl_cuda_sink){0});
}

static void backward(fl_cuda_operation *operation) {
    run(operation, &fl_cuda_lrn_back, fl_cuda_gradient_sink(operation->engine, operation->inputs[0]));
}

const fl_cuda_operation_type fl_cuda_lrn_operation = {
    .match = match, .plan = plan, .forward = forward, .backward = backward, .state_size = sizeof(lrn_state)};
