#include "nn/self_test/subject.h"

#include "nn/layers/normalisation.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static fl_status build_model(const fl_test_case *test, fl_graph **graph, fl_error *error) {
    fl_model_spec spec = {.name = test->model,
                          .channels = test->input.channels,
                          .height = test->input.height,
                          .width = test->input.width,
                          .classes = test->classes,
                          .options = test->options};
    while (test->options && test->options[spec.option_count].name)
        spec.option_count++;
    return fl_model_build(&spec, graph, error);
}

static fl_status add_layer(fl_graph *graph, const fl_test_layer *wanted, fl_error *error) {
    char name[32];
    fl_format(name, sizeof name, "layer%zu", graph->count);
    const char *inputs[FL_MAX_NODE_INPUTS] = {fl_graph_output(graph)->name};
    size_t count = 0;
    for (; count < FL_MAX_NODE_INPUTS && wanted->from[count]; count++)
        inputs[count] = graph->nodes[wanted->from[count] == FL_FROM_THE_INPUT ? 0 : wanted->from[count]].name;
    FL_TRY(fl_graph_add(graph, name, wanted->layer, inputs, FL_MAX(count, 1), error));
    const fl_node *node = fl_graph_output(graph);
    for (size_t i = 0; i < node->tensor_count; i++)
        if (wanted->freezing == FL_FREEZE_ALL ||
            (wanted->freezing == FL_FREEZE_STATISTICS && i >= FL_NORM_MEAN))
            fl_graph_freeze(graph, node->first_tensor + i);
    return FL_OK;
}

/* Of a detector's settings, back ends need only the framing and the number of anchors in a cell. */
static fl_status build_layers(const fl_test_case *test, fl_graph **graph, fl_error *error) {
    fl_detector_settings detector = {.framing = {test->input.height, test->input.width, 1},
                                     .ratios = {0.5F, 1, 2},
                                     .size_count = 1,
                                     .ratio_count = 3,
                                     .training = {64, 64},
                                     .testing = {64, 64},
                                     .anchor_samples = 64,
                                     .region_samples = 64};
    for (int level = 0; level < FL_MAX_LEVELS; level++)
        detector.sizes[level][0] = 16;
    if (test->regions)
        FL_TRY(fl_graph_new_for_scenes(&detector, graph, error));
    else if (test->items)
        FL_TRY(fl_graph_new_for_table(test->input.channels, test->id_columns, test->items, graph, error));
    else
        FL_TRY(test->longest ? fl_graph_new_for_sessions(graph, error)
                             : fl_graph_new(test->input, graph, error));
    for (const fl_test_layer *layer = test->layers; layer->layer.kind != FL_LAYER_INPUT; layer++)
        FL_TRY(add_layer(*graph, layer, error));
    return test->regions ? FL_OK : fl_graph_finish(*graph, test->objective, error);
}

void fl_draw_values(fl_random *random, float *values, int64_t count, double deviation) {
    const double width = deviation * sqrt(12);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)((fl_random_uniform(random) - 0.5) * width);
}

/* A model's own starting weights hold zeros and ones, which would hide a term that is left out. */
static void draw_tensor(const fl_tensor *tensor, fl_random *random, float *values) {
    const int64_t fan_in = tensor->size / tensor->shape[0];
    fl_draw_values(random, values, tensor->size, tensor->rank > 1 ? 1 / sqrt((double)fan_in) : 0.15);
    if (tensor->rank == 1 && (fl_ends_with(tensor->name, ".weight") || fl_ends_with(tensor->name, "_var")))
        for (int64_t i = 0; i < tensor->size; i++)
            values[i] += 0.9F;
}

static bool has_kink(const fl_layer *layer) {
    const fl_layer_kind kind = layer->kind;
    return kind == FL_LAYER_RELU || kind == FL_LAYER_LEAKY_RELU || kind == FL_LAYER_PRELU ||
           kind == FL_LAYER_ELU || kind == FL_LAYER_MAX_POOL || kind == FL_LAYER_SCORES ||
           layer->combination == FL_COMBINE_MAX || layer->combination == FL_COMBINE_ABSOLUTE_SUM ||
           layer->weight.penalty.l1 > 0;
}

fl_status fl_subject_draw(fl_subject *subject, const fl_test_case *test, uint64_t seed, fl_error *error) {
    *subject = (fl_subject){.test = test, .seed = seed, .optimizer = test->optimizer};
    FL_TRY(test->model ? build_model(test, &subject->graph, error)
                       : build_layers(test, &subject->graph, error));
    const fl_graph *graph = subject->graph;
    const fl_layout *layout = &graph->layout;
    subject->weights = calloc((size_t)layout->size, sizeof *subject->weights);
    subject->multipliers = calloc(layout->count, sizeof *subject->multipliers);
    subject->optimizer.transform.exempt = subject->exempt = calloc(layout->count, sizeof *subject->exempt);
    if (!subject->weights || !subject->multipliers || !subject->exempt)
        return FL_NO_MEMORY(error);
    fl_random random = fl_random_stream(seed, "weights", 0, 0);
    for (size_t i = 0; i < layout->count; i++) {
        static const double multipliers[] = {0.5, 2, 1.25, 0};
        subject->multipliers[i] = multipliers[i % FL_COUNT(multipliers)];
        subject->exempt[i] = i % 3 == 1;
        if (!test->ties || i < fl_graph_output(graph)->first_tensor)
            draw_tensor(&layout->tensors[i], &random, subject->weights + layout->tensors[i].offset);
    }
    if (test->multiplies)
        subject->optimizer.rate_multipliers = subject->multipliers;
    for (size_t i = 0; i < graph->count; i++)
        subject->has_kinks |= has_kink(&graph->nodes[i].layer);
    return FL_OK;
}

void fl_subject_free(fl_subject *subject) {
    fl_graph_free(subject->graph);
    free(subject->weights);
    free(subject->multipliers);
    free(subject->exempt);
}

int64_t fl_step_size(const fl_test_case *test, int step, int64_t most) {
    static const int64_t eighths[] = {8, 5, 8, 1, 8, 8, 8, 8, 8, 5, 5, 5, 5, 5, 8, 8};
    return test->varies ? (most * eighths[(size_t)step % FL_COUNT(eighths)] + 7) / 8 : most;
}

double fl_step_rate(const fl_test_case *test, int step) {
    return test->rate * (1 - 0.1 * (step % 7));
}
