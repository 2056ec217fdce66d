/* The softmax cross-entropy of a graph for images, and its predictions. */
#include "nn/cuda/kernels/moves.h"
#include "nn/cuda/operations/operations.h"

typedef struct {
    const int32_t *labels;
    fl_tally *tallies;
    float *in_order; /* where the last node is a picture: its logits or their gradient, channel by channel */
} classes_state;

static bool match(fl_cuda_operation *operation) {
    operation->inputs[0] = operation->first;
    operation->input_count = 1;
    return true;
}

static void plan(fl_cuda_operation *operation) {
    const fl_extent extent = fl_cuda_input_extent(operation);
    fl_cuda_post_expect(&operation->engine->post, (size_t)extent.rows * sizeof(int32_t));
    if (extent.shape.channels > 1 && fl_extent_area(extent) > 1)
        fl_cuda_ask_kept(operation, &((classes_state *)operation->state)->in_order,
                         fl_cuda_floats(fl_extent_size(extent)));
}

static void stage(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    classes_state *state = operation->state;
    const fl_batch *batch = engine->pass->batch;
    if (engine->pass->purpose == FL_TO_PREDICT)
        return;
    state->labels = fl_cuda_post_copy(&engine->post, batch->labels, (size_t)batch->size * sizeof(int32_t));
    state->tallies = fl_cuda_tallies(engine, batch->size);
    engine->totals.samples += batch->size;
}

static void transpose(const fl_cuda_operation *operation, const float *from, float *to, int64_t height) {
    const fl_extent extent = fl_cuda_input_extent(operation);
    const fl_cuda_transpose_arguments arguments = {.from = from,
                                                   .to = to,
                                                   .count = (uint32_t)fl_extent_size(extent),
                                                   .height = (uint32_t)height,
                                                   .width = (uint32_t)(fl_shape_size(extent.shape) / height)};
    fl_cuda_launch(operation->engine->main, &fl_cuda_transpose, fl_blocks_for(arguments.count), &arguments);
}

static const float *order_logits(const fl_cuda_operation *operation) {
    const classes_state *state = operation->state;
    const float *logits = fl_cuda_input(operation)->values;
    if (!state->in_order)
        return logits;
    transpose(operation, logits, state->in_order, fl_extent_area(fl_cuda_input_extent(operation)));
    return state->in_order;
}

static void judge(const fl_cuda_operation *operation, float *gradient) {
    const classes_state *state = operation->state;
    const fl_extent extent = fl_cuda_input_extent(operation);
    const fl_cuda_softmax_loss_arguments loss = {.logits = order_logits(operation),
                                                 .targets = state->labels,
                                                 .gradient = gradient,
                                                 .tallies = state->tallies,
                                                 .shared = (int32_t)fl_shape_size(extent.shape),
                                                 .pitch = (int32_t)fl_shape_size(extent.shape),
                                                 .scale = 1 / (float)extent.rows,
                                                 .weight = 1,
                                                 .judgement = FL_JUDGE_FIRST};
    fl_cuda_launch(operation->engine->main, &fl_cuda_softmax_loss, extent.rows, &loss);
}

static void forward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    if (engine->pass->purpose == FL_TO_EVALUATE)
        judge(operation, NULL);
    else
        fl_cuda_post_fetch(&engine->post, engine->pass->logits, order_logits(operation),
                           fl_cuda_floats(fl_extent_size(fl_cuda_input_extent(operation))));
}

static void backward(fl_cuda_operation *operation) {
    const classes_state *state = operation->state;
    float *gradient = fl_cuda_gradient_sink(operation->engine, operation->inputs[0]).values;
    judge(operation, state->in_order ? state->in_order : gradient);
    if (state->in_order && gradient)
        transpose(operation, state->in_order, gradient, fl_cuda_input_extent(operation).shape.channels);
}

const fl_cuda_operation_type fl_cuda_classes_operation = {.match = match,
                                                          .plan = plan,
                                                          .stage = stage,
                                                          .forward = forward,
                                                          .backward = backward,
                                                          .state_size = sizeof(classes_state),
                                                          .is_loss = true};
