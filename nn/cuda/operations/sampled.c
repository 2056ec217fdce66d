/* The convolutions of a proposal head. Their outputs' gradients are zero but at the few cells that have a
 * sampled anchor, so they are kept for those cells alone, and go back as small matrix products. */
#include "nn/cuda/kernels/moves.h"
#include "nn/cuda/operations/tail.h"

#include <string.h>

typedef struct {
    float *patches, *outputs; /* by cell */
    int32_t *first_taps;      /* by input cell: working memory for fl_cuda_link_rows */
    const int32_t *taps;      /* by cell and tap: the input cell, or -1 in the padding */
    const fl_link *links;
} sampled_state;

static int64_t taps_of(const fl_cuda_operation *operation) {
    return operation->node->layer.window.kernel * operation->node->layer.window.kernel;
}

static void plan(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    sampled_state *state = operation->state;
    const fl_extent input = fl_cuda_input_extent(operation);
    const int64_t cells = engine->settings.max_anchors, taps = cells * taps_of(operation);
    const size_t input_cells = (size_t)(input.rows * fl_extent_area(input));
    operation->keeps_inputs = true;
    if (!fl_cuda_is_pointwise(operation->node))
        fl_cuda_ask_convolution_scratch(operation, FL_TO_OUTPUT);
    fl_cuda_ask_brief(operation, &state->patches, fl_cuda_floats(taps * input.shape.channels), true);
    fl_cuda_ask_brief(operation, &state->outputs, fl_cuda_floats(cells * operation->node->shape.channels),
                      true);
    fl_cuda_post_expect(&engine->post, (size_t)taps * sizeof *state->taps);
    if (fl_cuda_input(operation)->cells)
        return;
    fl_cuda_post_expect(&engine->post, (size_t)taps * sizeof *state->links);
    state->first_taps = fl_cuda_memory_host(&engine->memory, input_cells, sizeof *state->first_taps);
    if (state->first_taps)
        memset(state->first_taps, -1, input_cells * sizeof *state->first_taps);
}

static void list_taps(const fl_cuda_operation *operation, int32_t cell, int32_t *taps) {
    const fl_shape input = fl_cuda_input_extent(operation).shape,
                   output = fl_cuda_output_extent(operation).shape;
    const fl_window window = operation->node->layer.window;
    const int64_t picture = cell / output.width / output.height;
    const int64_t top = cell / output.width % output.height * window.stride - window.padding;
    const int64_t left = cell % output.width * window.stride - window.padding;
    for (int64_t y = top; y < top + window.kernel; y++)
        for (int64_t x = left; x < left + window.kernel; x++)
            *taps++ = y < 0 || y >= input.height || x < 0 || x >= input.width
                          ? -1
                          : (int32_t)((picture * input.height + y) * input.width + x);
}

static void stage_targets(fl_cuda_operation *operation) {
    fl_cuda_post *post = &operation->engine->post;
    sampled_state *state = operation->state;
    const fl_cuda_cells *cells = fl_cuda_output(operation)->cells;
    const int64_t count = cells->count * taps_of(operation);
    const fl_cuda_parcel taps = fl_cuda_post_add(post, (size_t)count * sizeof *state->taps);
    for (int32_t i = 0; i < cells->count; i++)
        list_taps(operation, cells->list[i], (int32_t *)taps.host + i * taps_of(operation));
    state->taps = taps.device;
    if (fl_cuda_input(operation)->cells)
        return;
    const fl_cuda_parcel links = fl_cuda_post_add(post, (size_t)count * sizeof *state->links);
    fl_cuda_link_rows(taps.host, (int32_t)count, state->first_taps, links.host);
    state->links = links.device;
}

static void forward(fl_cuda_operation *operation) {
    (fl_cuda_is_pointwise(operation->node) ? fl_cuda_linear_operation : fl_cuda_convolution_operation)
        .forward(operation);
}

static void learn_nothing(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    for (size_t i = 0; i < operation->node->tensor_count; i++) {
        const size_t tensor = operation->node->first_tensor + i;
        const fl_cuda_sink sink = fl_cuda_tensor_sink(engine, tensor);
        if (sink.values && !sink.adds)
            fl_cuda_zero(engine->main, sink.values,
                         fl_cuda_floats(engine->graph->layout.tensors[tensor].size));
    }
    fl_cuda_gradient_to_add_to(engine, operation->inputs[0]);
}

static void pass_to_input(fl_cuda_operation *operation, fl_cuda_matrix gradient, fl_cuda_matrix weights) {
    fl_cuda_engine *engine = operation->engine;
    const sampled_state *state = operation->state;
    if (fl_cuda_input(operation)->cells) {
        fl_cuda_multiply(engine->main, gradient, weights, fl_cuda_gradient_sink(engine, operation->inputs[0]),
                         weights.columns);
        return;
    }
    const fl_cuda_scatter_arguments scatter = {.from = state->patches,
                                               .rows = state->taps,
                                               .links = state->links,
                                               .to = fl_cuda_gradient_to_add_to(engine, operation->inputs[0]),
                                               .count = (uint32_t)(gradient.rows * weights.columns),
                                               .width = (uint32_t)(weights.columns / taps_of(operation))};
    if (!scatter.to)
        return;
    fl_cuda_multiply(engine->main, gradient, weights, (fl_cuda_sink){state->patches, false}, weights.columns);
    fl_cuda_launch(engine->main, &fl_cuda_scatter, fl_blocks_for(scatter.count), &scatter);
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const sampled_state *state = operation->state;
    const fl_cuda_value *output = fl_cuda_output(operation);
    const size_t weight = operation->node->first_tensor;
    const int64_t count = output->cells->count, outputs = operation->node->shape.channels;
    const int64_t channels = fl_cuda_input_extent(operation).shape.channels,
                  depth = taps_of(operation) * channels;
    if (count == 0) {
        learn_nothing(operation);
        return;
    }
    fl_cuda_gate_arguments gate = {.from = output->gradient};
    if (operation->tail.rectifies) {
        fl_cuda_gather_rows(engine->main, output->values, output->cells->on_device, count, outputs,
                            (fl_cuda_sink){state->outputs, false});
        gate.output = state->outputs;
        gate.to = output->gradient;
    }
    fl_cuda_run_gate(engine->main, gate, count, outputs, fl_cuda_bias_sink(operation));
    const fl_cuda_matrix gradient = fl_cuda_dense(output->gradient, count, outputs);
    fl_cuda_gather_rows(engine->main, fl_cuda_input(operation)->values, state->taps,
                        count * taps_of(operation), channels, (fl_cuda_sink){state->patches, false});
    fl_cuda_multiply(engine->main, fl_cuda_transposed(gradient), fl_cuda_dense(state->patches, count, depth),
                     fl_cuda_tensor_sink(engine, weight), depth);
    pass_to_input(operation, gradient, fl_cuda_dense(fl_cuda_tensor(engine, weight), outputs, depth));
}

/* The sampled cells of the one level that the node's gradient comes from, or NULL if it comes from elsewhere.
 */
static const fl_cuda_cells *cells_of(const fl_cuda_engine *engine, size_t node) {
    const fl_cuda_cells *found = NULL;
    for (size_t i = 0; i < engine->operation_count; i++) {
        const fl_cuda_operation *user = &engine->operations[i];
        if (user->tail.other == node)
            return NULL;
        for (size_t k = 0; k < user->input_count; k++) {
            if (user->inputs[k] != node)
                continue;
            const fl_cuda_cells *cells = i == engine->second_stage          ? &engine->cells[k / 2]
                                         : fl_cuda_is_pointwise(user->node) ? fl_cuda_output(user)->cells
                                                                            : NULL;
            if (!cells || (found && found != cells))
                return NULL;
            found = cells;
        }
    }
    return found;
}

/* It is offered the operations that others have matched, from last to first. */
static bool match(fl_cuda_operation *operation) {
    const bool is_convolution =
        operation->type == &fl_cuda_convolution_operation || fl_cuda_is_pointwise(operation->node);
    if (!is_convolution || operation->type == &fl_cuda_pooled_operation || !operation->goes_back ||
        operation->tail.norm || operation->tail.other != FL_NO_NODE)
        return false;
    fl_cuda_value *output = &operation->engine->values[operation->last];
    output->cells = cells_of(operation->engine, operation->last);
    return output->cells != NULL;
}

const fl_cuda_operation_type fl_cuda_sampled_operation = {.match = match,
                                                          .plan = plan,
                                                          .stage_targets = stage_targets,
                                                          .forward = forward,
                                                          .backward = backward,
                                                          .state_size = sizeof(sampled_state)};
