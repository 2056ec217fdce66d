/* Average pooling, and max-pooling with a window that cuDNN does not take. */
#include "nn/cuda/kernels/pools.h"
#include "nn/cuda/operations/operations.h"

typedef struct {
    int32_t *winners;
} pool_state;

static bool match(fl_cuda_operation *operation) {
    const fl_layer_kind kind = operation->node->layer.kind;
    return kind == FL_LAYER_MAX_POOL || kind == FL_LAYER_AVERAGE_POOL;
}

static void plan(fl_cuda_operation *operation) {
    pool_state *state = operation->state;
    if (operation->node->layer.kind == FL_LAYER_MAX_POOL)
        fl_cuda_ask_kept(operation, &state->winners,
                         (size_t)fl_extent_size(fl_cuda_output_extent(operation)) * sizeof *state->winners);
}

static void run(const fl_cuda_operation *operation, const fl_kernel *kernel, const float *from,
                fl_cuda_sink to, fl_extent written) {
    const fl_cudnn_slide slide = fl_cuda_slide(operation);
    const fl_cuda_slide_pool_arguments pool = {.from = from,
                                               .to = to.values,
                                               .winners = ((const pool_state *)operation->state)->winners,
                                               .sides = fl_sides_of(&slide),
                                               .count = (uint32_t)fl_extent_size(written),
                                               .channels = (int32_t)written.shape.channels,
                                               .counts_padding = slide.way.counts_padding,
                                               .adds = to.adds};
    fl_cuda_launch(operation->engine->main, kernel, fl_blocks_for(pool.count), &pool);
}

static void forward(fl_cuda_operation *operation) {
    run(operation, &fl_cuda_slide_pool, fl_cuda_input(operation)->values,
        (fl_cuda_sink){fl_cuda_output(operation)->values, false}, fl_cuda_output_extent(operation));
}

static void backward(fl_cuda_operation *operation) {
    run(operation, &fl_cuda_slide_pool_back, fl_cuda_output(operation)->gradient,
        fl_cuda_gradient_sink(operation->engine, operation->inputs[0]), fl_cuda_input_extent(operation));
}

const fl_cuda_operation_type fl_cuda_pool_operation = {
    .match = match, .plan = plan, .forward = forward, .backward = backward, .state_size = sizeof(pool_state)};
