/* A convolution, a ReLU and a max-pool whose windows lie side by side. */
#include "nn/cuda/kernels/pooling.h"
#include "nn/cuda/operations/tail.h"

typedef struct {
    float *unpooled, *unpooled_gradient;
    uint8_t *winners;
} pooled_state;

bool fl_cuda_match_pooled(fl_cuda_operation *operation) {
    if (operation->node->layer.kind != FL_LAYER_CONVOLUTION || operation->node->irregular ||
        !fl_cuda_follower(operation, FL_LAYER_RELU))
        return false;
    operation->last++;
    const fl_node *pool = fl_cuda_follower(operation, FL_LAYER_MAX_POOL);
    operation->last++;
    return pool && !pool->irregular && pool->layer.window.kernel == pool->layer.window.stride &&
           pool->layer.window.padding == 0 && pool->layer.window.kernel <= FL_MAX_FUSED_POOL;
}

static size_t unpooled_bytes(const fl_cuda_operation *operation) {
    return fl_cuda_floats(fl_extent_size(operation->engine->extents[operation->first]));
}

static void plan(fl_cuda_operation *operation) {
    pooled_state *state = operation->state;
    fl_cuda_convolution_plan(operation);
    operation->keeps_output = true;
    fl_cuda_ask_brief(operation, &state->unpooled, unpooled_bytes(operation), false);
    fl_cuda_ask_kept(operation, &state->winners, (size_t)fl_extent_size(fl_cuda_output_extent(operation)));
    if (operation->goes_back)
        fl_cuda_ask_brief(operation, &state->unpooled_gradient, unpooled_bytes(operation), true);
}

static fl_pooling pooling_of(const fl_cuda_operation *operation) {
    const fl_shape shape = operation->engine->extents[operation->first].shape;
    return (fl_pooling){(uint32_t)fl_extent_size(fl_cuda_output_extent(operation)), (uint32_t)shape.channels,
                        (uint32_t)operation->engine->graph->nodes[operation->last].layer.window.kernel,
                        (uint32_t)shape.height, (uint32_t)shape.width};
}

static void forward(fl_cuda_operation *operation) {
    const pooled_state *state = operation->state;
    const fl_cuda_pool_arguments pool = {state->unpooled, fl_cuda_bias(operation),
                                         fl_cuda_output(operation)->values, state->winners,
                                         pooling_of(operation)};
    fl_cuda_convolve(operation, state->unpooled);
    fl_cuda_launch(operation->engine->main, &fl_cuda_pool, fl_blocks_for(pool.pooling.count), &pool);
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const pooled_state *state = operation->state;
    const fl_cuda_value *output = fl_cuda_output(operation);
    const fl_pooling pooling = pooling_of(operation);
    fl_cuda_follow(engine->side, engine->main);
    fl_cuda_run_gate(engine->side,
                     (fl_cuda_gate_arguments){.from = output->gradient, .output = output->values},
                     pooling.count / pooling.channels, pooling.channels, fl_cuda_bias_sink(operation));
    if (pooling.height % pooling.side || pooling.width % pooling.side)
        fl_cuda_zero(engine->main, state->unpooled_gradient, unpooled_bytes(operation));
    fl_cuda_launch(
        engine->main, &fl_cuda_unpool, fl_blocks_for(pooling.count),
        &(fl_cuda_unpool_arguments){output->gradient, state->winners, state->unpooled_gradient, pooling});
    fl_cuda_convolve_back(operation, state->unpooled_gradient);
}

const fl_cuda_operation_type fl_cuda_pooled_operation = {.match = fl_cuda_match_pooled,
                                                         .plan = plan,
                                                         .forward = forward,
                                                         .backward = backward,
                                                         .state_size = sizeof(pooled_state)};
