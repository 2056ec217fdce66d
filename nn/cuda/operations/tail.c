#include "nn/cuda/operations/tail.h"

#include "nn/cuda/kernels/moves.h"
#include "nn/layers/normalisation.h"

/* So many blocks fill a GPU, and a thread then takes a few positions to repay its setting up. */
enum { ENOUGH_BLOCKS = 128, POSITIONS_IN_THREAD = 4, MOST_COLUMNS = 32 };

fl_tiling fl_cuda_tile(int64_t segments, int64_t length, int64_t channels, bool sums) {
    const int64_t width = channels % FL_WIDE ? 1 : FL_WIDE, packs = channels / width;
    int64_t columns = 1;
    while (columns < FL_MIN(packs, MOST_COLUMNS))
        columns *= 2;
    /* Short sums are done in one launch, by narrow tiles. */
    const bool is_one_strip = sums && length <= FL_MOST_STRIPS;
    while (is_one_strip && columns > 2 && columns * length > FL_THREADS &&
           segments * fl_divide_up(packs, columns) < 4 * ENOUGH_BLOCKS)
        columns /= 2;
    const int64_t tiles = fl_divide_up(packs, columns), rows = FL_THREADS / columns;
    int64_t strips = fl_divide_up(length, rows);
    if (segments * tiles * strips > ENOUGH_BLOCKS * 2 * POSITIONS_IN_THREAD)
        strips = fl_divide_up(strips, POSITIONS_IN_THREAD);
    if (sums)
        strips = is_one_strip ? 1 : FL_MIN(strips, FL_MAX(1, FL_MOST_STRIPS / (segments * tiles)));
    const int64_t strip_length = fl_divide_up(fl_divide_up(length, strips), rows) * rows;
    return (fl_tiling){(int32_t)segments,
                       (int32_t)length,
                       (int32_t)channels,
                       (int32_t)width,
                       (int32_t)columns,
                       (int32_t)tiles,
                       (int32_t)fl_divide_up(length, strip_length),
                       (int32_t)strip_length};
}

void fl_cuda_run_gate(fl_cuda_lane *lane, fl_cuda_gate_arguments gate, int64_t rows, int64_t channels,
                      fl_cuda_sink sums) {
    if (!gate.to && !gate.other && !sums.values)
        return;
    gate.tiling = fl_cuda_tile(1, rows, channels, sums.values != NULL);
    const bool has_strips = sums.values && gate.tiling.strips > 1;
    gate.sums = has_strips ? lane->scratch : sums.values;
    gate.adds_to_sums = !has_strips && sums.adds;
    fl_cuda_launch(lane, &fl_cuda_gate, fl_tiling_blocks(gate.tiling), &gate);
    if (has_strips)
        fl_cuda_run_gate(lane, (fl_cuda_gate_arguments){.from = gate.sums}, gate.tiling.strips, channels,
                         sums);
}

const fl_node *fl_cuda_follower(const fl_cuda_operation *operation, fl_layer_kind kind) {
    const fl_graph *graph = operation->engine->graph;
    const size_t last = operation->last;
    if (last + 1 == graph->count || graph->nodes[last].readers != 1)
        return NULL;
    const fl_node *next = &graph->nodes[last + 1];
    const bool reads = next->inputs[0] == last || (kind == FL_LAYER_ADD && next->inputs[1] == last);
    return next->layer.kind == kind && reads ? next : NULL;
}

static bool never_changes(const fl_cuda_engine *engine, const fl_node *norm) {
    return !engine->settings.trains || (fl_batch_norm_is_frozen(engine->graph, norm) &&
                                        !fl_cuda_learns(engine, norm->first_tensor + FL_NORM_WEIGHT) &&
                                        !fl_cuda_learns(engine, norm->first_tensor + FL_NORM_BIAS));
}

static void take_relu(fl_cuda_operation *operation) {
    operation->tail.rectifies = operation->keeps_output = true;
}

static void take_sum(fl_cuda_operation *operation, const fl_node *sum, size_t source) {
    operation->tail.other = sum->inputs[sum->inputs[0] == source];
    operation->tail.enlarges = sum->layer.kind == FL_LAYER_UPSAMPLE_ADD;
}

void fl_cuda_tail_match(fl_cuda_operation *operation, bool takes_norm) {
    fl_cuda_tail *tail = &operation->tail;
    const fl_node *next = takes_norm ? fl_cuda_follower(operation, FL_LAYER_BATCH_NORM) : NULL;
    if (next && never_changes(operation->engine, next)) {
        tail->norm = next;
        operation->last++;
    }
    next = fl_cuda_follower(operation, FL_LAYER_ADD);
    if (!next && !tail->norm) /* an enlarged input reads the gradient later, and needs it unscaled */
        next = fl_cuda_follower(operation, FL_LAYER_UPSAMPLE_ADD);
    if (next && tail->other == FL_NO_NODE)
        take_sum(operation, next, operation->last++);
    if (fl_cuda_follower(operation, FL_LAYER_RELU)) {
        take_relu(operation);
        operation->last++;
    }
}

void fl_cuda_tail_forward(fl_cuda_operation *operation, fl_cuda_finish_arguments finish) {
    fl_cuda_engine *engine = operation->engine;
    const fl_cuda_tail *tail = &operation->tail;
    const fl_extent extent = fl_cuda_output_extent(operation);
    if (tail->norm) {
        finish.weight = fl_cuda_tensor(engine, tail->norm->first_tensor + FL_NORM_WEIGHT);
        finish.shift = fl_cuda_tensor(engine, tail->norm->first_tensor + FL_NORM_BIAS);
        finish.mean = fl_cuda_tensor(engine, tail->norm->first_tensor + FL_NORM_MEAN);
        finish.epsilon = (float)tail->norm->layer.epsilon;
        finish.variance = fl_cuda_tensor(engine, tail->norm->first_tensor + FL_NORM_VARIANCE);
    }
    if (tail->other != FL_NO_NODE)
        finish.other = engine->values[tail->other].values;
    if (tail->enlarges) {
        finish.height = (int32_t)extent.shape.height;
        finish.width = (int32_t)extent.shape.width;
        finish.other_height = (int32_t)engine->extents[tail->other].shape.height;
        finish.other_width = (int32_t)engine->extents[tail->other].shape.width;
    }
    finish.rectifies = tail->rectifies;
    finish.to = fl_cuda_output(operation)->values;
    const int64_t segments = finish.statistics_step ? extent.rows : 1;
    finish.tiling =
        fl_cuda_tile(segments, extent.rows / segments * fl_extent_area(extent), extent.shape.channels, false);
    if (finish.bias || finish.variance || finish.other || finish.rectifies)
        fl_cuda_launch(engine->main, &fl_cuda_finish, fl_tiling_blocks(finish.tiling), &finish);
}

static void shrink_into_other(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const fl_extent from = fl_cuda_output_extent(operation), to = engine->extents[operation->tail.other];
    const fl_cuda_sink sink = fl_cuda_gradient_sink(engine, operation->tail.other);
    const fl_cuda_shrink_arguments shrink = {.from = fl_cuda_output(operation)->gradient,
                                             .to = sink.values,
                                             .count = (uint32_t)fl_extent_size(to),
                                             .channels = (uint32_t)to.shape.channels,
                                             .height = (uint32_t)to.shape.height,
                                             .width = (uint32_t)to.shape.width,
                                             .from_height = (uint32_t)from.shape.height,
                                             .from_width = (uint32_t)from.shape.width,
                                             .adds = sink.adds};
    if (sink.values)
        fl_cuda_launch(engine->main, &fl_cuda_shrink, fl_blocks_for(shrink.count), &shrink);
}

static void pass_back(fl_cuda_operation *operation, fl_cuda_sink to, fl_cuda_sink bias) {
    fl_cuda_engine *engine = operation->engine;
    const fl_cuda_tail *tail = &operation->tail;
    const fl_cuda_value *output = fl_cuda_output(operation);
    const fl_extent extent = fl_cuda_output_extent(operation);
    fl_cuda_gate_arguments gate = {.from = output->gradient,
                                   .output = tail->rectifies ? output->values : NULL,
                                   .to = to.values,
                                   .adds = to.adds};
    if (tail->norm) {
        gate.weight = fl_cuda_tensor(engine, tail->norm->first_tensor + FL_NORM_WEIGHT);
        gate.epsilon = (float)tail->norm->layer.epsilon;
        gate.variance = fl_cuda_tensor(engine, tail->norm->first_tensor + FL_NORM_VARIANCE);
    }
    if (tail->other != FL_NO_NODE && !tail->enlarges) {
        const fl_cuda_sink other = fl_cuda_gradient_sink(engine, tail->other);
        gate.other = other.values;
        gate.adds_to_other = other.adds;
    }
    fl_cuda_lane *lane = gate.to || gate.other ? engine->main : engine->side;
    if (bias.values)
        fl_cuda_follow(lane, engine->main);
    fl_cuda_run_gate(lane, gate, extent.rows * fl_extent_area(extent), extent.shape.channels, bias);
    if (tail->enlarges)
        shrink_into_other(operation);
}

void fl_cuda_tail_backward(fl_cuda_operation *operation, fl_cuda_sink bias) {
    const bool changes = operation->tail.rectifies || operation->tail.norm;
    pass_back(operation, (fl_cuda_sink){changes ? fl_cuda_output(operation)->gradient : NULL, false}, bias);
}

/* A tail with no layer before it. */
static bool match(fl_cuda_operation *operation) {
    const fl_node *node = operation->node;
    const fl_layer_kind kind = node->layer.kind;
    operation->input_count = 1;
    if (kind == FL_LAYER_RELU) {
        take_relu(operation);
        return true;
    }
    if (kind == FL_LAYER_BATCH_NORM && never_changes(operation->engine, node))
        operation->tail.norm = node;
    else if (kind == FL_LAYER_ADD || kind == FL_LAYER_UPSAMPLE_ADD)
        take_sum(operation, node, node->inputs[0]);
    else
        return false;
    if (!operation->tail
             .enlarges) /* the gate does not work in place here, so none can come before shrinking */
        fl_cuda_tail_match(operation, false);
    return true;
}

static void forward(fl_cuda_operation *operation) {
    fl_cuda_tail_forward(operation, (fl_cuda_finish_arguments){.from = fl_cuda_input(operation)->values});
}

static void backward(fl_cuda_operation *operation) {
    pass_back(operation, fl_cuda_gradient_sink(operation->engine, operation->inputs[0]), (fl_cuda_sink){0});
}

const fl_cuda_operation_type fl_cuda_tail_operation = {
    .match = match, .forward = forward, .backward = backward};
