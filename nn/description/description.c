/* From a description's steps to a graph: its two ends, and what every layer in between goes through. */
#include "nn/description/builder.h"
#include "nn/layers/layer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { PIXEL_DIVISOR = 255 };

fl_shape fl_entry_shape(const fl_entry *entry) {
    const fl_setting_value *given = &entry->settings[FL_SET_SHAPE];
    const int64_t first = (int64_t)given->list[0], second = (int64_t)given->list[1];
    return given->count == 1   ? (fl_shape){first, 1, 1}
           : given->count == 2 ? (fl_shape){1, first, second}
                               : (fl_shape){first, second, (int64_t)given->list[2]};
}

fl_status fl_builder_add(fl_builder *builder, fl_layer layer, const char *suffix, fl_error *error) {
    fl_graph *graph = builder->graph;
    fl_step *step = builder->step;
    char name[2 * FL_MAX_NODE_NAME], prefix[sizeof name + 16];
    fl_format(name, sizeof name, "%s%s%s", step->name, suffix ? "." : "", suffix ? suffix : "");
    const char *inputs[FL_MAX_NODE_INPUTS] = {graph->nodes[step->node].name};
    for (size_t i = 1; i < step->input_count; i++)
        inputs[i] = graph->nodes[builder->steps.steps[step->inputs[i]].node].name;
    if (graph->count >= FL_MAX_DESCRIBED_NODES)
        return FL_REJECT(error, "the model would have more than the limit of %d layers",
                         FL_MAX_DESCRIBED_NODES);
    const fl_status status = fl_graph_add(graph, name, layer, inputs, FL_MAX(step->input_count, 1), error);
    if (status != FL_OK) { /* the caller names the entry, and not the node */
        const fl_error said = *error;
        fl_format(prefix, sizeof prefix, "layer %s: ", name);
        fl_error_set(error, "%s", said.message + (fl_starts_with(said.message, prefix) ? strlen(prefix) : 0));
        return status;
    }
    step->node = graph->count - 1;
    step->shape = fl_graph_output(graph)->shape;
    return FL_OK;
}

static bool has_step(const fl_steps *steps, fl_adder *add) {
    for (size_t i = 0; i < steps->count; i++)
        if (steps->steps[i].entry.type->add == add)
            return true;
    return false;
}

/* Without an embedding of its own, a description reads a table's ids embedded, after its numbers. */
static fl_status embed_ids(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    const fl_layer embedding = {.kind = FL_LAYER_EMBEDDING,
                                .outputs = fl_entry_whole(entry, FL_SET_EMBEDDING)};
    FL_TRY(fl_builder_add(builder, embedding, "embedding", error));
    if (builder->data->shape.channels == 0)
        return FL_OK;
    const char *inputs[] = {builder->graph->nodes[0].name, fl_graph_output(builder->graph)->name};
    FL_TRY(
        fl_graph_add(builder->graph, "input.concat", (fl_layer){.kind = FL_LAYER_CONCAT}, inputs, 2, error));
    builder->step->node = builder->graph->count - 1;
    builder->step->shape = fl_graph_output(builder->graph)->shape;
    return FL_OK;
}

fl_status fl_add_input(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    const fl_shape stated = fl_entry_shape(entry), actual = builder->step->shape;
    if (fl_entry_has(entry, FL_SET_SHAPE) && (stated.channels != actual.channels ||
                                              stated.height != actual.height || stated.width != actual.width))
        return FL_REJECT(error, "its shape is %s, but the data's is %s", fl_shape_words(stated).text,
                         fl_shape_words(actual).text);
    const double divisor = fl_entry_number(entry, FL_SET_DIVIDE_BY);
    if (divisor == PIXEL_DIVISOR)
        return builder->data->id_columns > 0 && !has_step(&builder->steps, fl_add_embedding)
                   ? embed_ids(builder, entry, error)
                   : FL_OK;
    if (builder->data->kind != FL_SAMPLE_IMAGE)
        return FL_REJECT(error, "divide_by is for the pixels of images");
    return fl_builder_add(builder, (fl_layer){.kind = FL_LAYER_SCALE, .slope = PIXEL_DIVISOR / divisor},
                          "scale", error);
}

fl_status fl_add_loss(fl_builder *builder, const fl_entry *entry, fl_error *error) {
    const int64_t top_k = fl_entry_whole(entry, FL_SET_TOP_K);
    if (top_k > 1 && top_k > builder->data->classes)
        return FL_REJECT(error, "top_k is %" PRId64 ", but there are only %" PRId64 " classes", top_k,
                         builder->data->classes);
    builder->loss_is_chosen = fl_entry_has(entry, FL_SET_FUNCTION);
    builder->objective = (fl_objective){(fl_loss)fl_entry_whole(entry, FL_SET_FUNCTION),
                                        top_k > 1 ? top_k : 0, fl_entry_whole(entry, FL_SET_SUM_STEPS)};
    return FL_OK;
}

/* Checks the last layer against the data, and chooses the loss that suits both. */
static fl_status finish(fl_builder *builder, fl_error *error) {
    const fl_description_data *data = builder->data;
    const fl_shape last = fl_graph_output(builder->graph)->shape;
    fl_loss *loss = &builder->objective.loss;
    const bool one_logit = !data->regression && data->classes == 2 && fl_shape_size(last) == 1;
    if (!builder->loss_is_chosen)
        *loss = data->regression ? FL_MEAN_SQUARED_ERROR
                : one_logit      ? FL_SIGMOID_CROSS_ENTROPY
                                 : FL_SOFTMAX_CROSS_ENTROPY;
    if (data->regression && *loss != FL_MEAN_SQUARED_ERROR)
        return FL_REJECT(error, "the data's label is a number, so the loss must be mse");
    if (fl_shape_size(last) != data->classes && !(one_logit && *loss == FL_SIGMOID_CROSS_ENTROPY))
        return FL_REJECT(error, "it gives %s, but %s %s; end with a bare `linear`%s",
                         fl_shape_words(last).text,
                         data->regression ? "the data's label needs" : "the data's classes need",
                         fl_shape_words((fl_shape){data->classes, 1, 1}).text,
                         data->regression ? "" : ", or correct data.classes");
    if (data->kind == FL_SAMPLE_SESSION && fl_graph_output(builder->graph)->layer.kind != FL_LAYER_SCORES)
        return FL_REJECT(error, "a model of sessions or text must end with `linear` or `scores`");
    if (builder->graph->layout.count == 0)
        return FL_REJECT(error, "no layer has weights, so there is nothing to train");
    if (last.channels != fl_shape_size(last))
        FL_TRY(fl_builder_add(builder, (fl_layer){.kind = FL_LAYER_RESHAPE, .shape = {-1, 1, 1}}, "flatten",
                              error));
    return fl_graph_finish(builder->graph, builder->objective, error);
}

static fl_status start_graph(const fl_description_data *data, fl_graph **graph, fl_error *error) {
    if (data->classes < 1)
        return FL_REJECT(error, "it needs at least one class");
    if (data->kind == FL_SAMPLE_SESSION)
        return fl_graph_new_for_sessions(graph, error);
    if (data->kind == FL_SAMPLE_TABLE)
        return fl_graph_new_for_table(data->shape.channels, data->id_columns, data->items, graph, error);
    if (data->kind == FL_SAMPLE_IMAGE)
        return fl_graph_new(data->shape, graph, error);
    return FL_REJECT(error, "a detector cannot be described by its layers; name a built-in one");
}

static fl_status build_steps(fl_builder *builder, fl_error *error) {
    const fl_steps *steps = &builder->steps;
    for (size_t i = 0; i < steps->count; i++) {
        fl_step *step = builder->step = &steps->steps[i];
        step->node = steps->steps[step->inputs[0]].node;
        step->shape = i == 0 ? builder->graph->nodes[0].shape : steps->steps[step->inputs[0]].shape;
        FL_TRY(step->entry.type->add(builder, &step->entry, error));
        step->input_count = 1; /* whatever it adds from now on reads its own output */
    }
    builder->step -= builder->step->entry.type->add == fl_add_loss;
    return finish(builder, error);
}

fl_status fl_description_build(const fl_value *layers, const fl_description_data *data, fl_graph **graph,
                               size_t *blamed, fl_error *error) {
    fl_builder builder = {.data = data};
    fl_status status = fl_steps_read(layers, &builder.steps, blamed, error);
    if (status == FL_OK)
        status = start_graph(data, &builder.graph, error);
    if (status == FL_OK)
        status = build_steps(&builder, error);
    if (status != FL_OK && builder.step) {
        *blamed = fl_steps_entry(&builder.steps, (size_t)(builder.step - builder.steps.steps));
        fl_error_prefix(error, "layer %s", builder.step->name);
    }
    if (status != FL_OK)
        fl_graph_free(builder.graph);
    *graph = status == FL_OK ? builder.graph : NULL;
    free(builder.steps.steps);
    return status;
}

/* Only ids can be embedded, and only a model of sequences of them is recurrent or ends in scores. */
static fl_description_takes guess_input(const fl_steps *steps) {
    if (has_step(steps, fl_add_embedding))
        return has_step(steps, fl_add_recurrent) || has_step(steps, fl_add_scores) ? FL_TAKES_SESSIONS
                                                                                   : FL_TAKES_TABLE;
    return steps->steps[0].entry.settings[FL_SET_SHAPE].count == 1 ? FL_TAKES_TABLE : FL_TAKES_IMAGES;
}

fl_status fl_description_survey(const fl_value *layers, fl_description_input *input, size_t *blamed,
                                fl_error *error) {
    fl_steps steps;
    const fl_status status = fl_steps_read(layers, &steps, blamed, error);
    if (status == FL_OK) {
        const fl_entry *first = &steps.steps[0].entry;
        input->stated = fl_entry_has(first, FL_SET_KIND);
        input->takes =
            input->stated ? (fl_description_takes)fl_entry_whole(first, FL_SET_KIND) : guess_input(&steps);
        input->shape = fl_entry_shape(first);
    }
    free(steps.steps);
    return status;
}
