/* The two ends of the model, and the walk between them. */
#include "translation.h"

#include <stdlib.h>

#define STEP_AXIS                                                                                            \
    { 0, "steps" }

const char *fl_input_as_vector(const fl_translation *self, const fl_node *node, size_t input) {
    const char *value = self->values[node->inputs[input]];
    return fl_is_vector(self->graph->nodes[node->inputs[input]].shape)
               ? value
               : FL_NODE(self->onnx, "Flatten", value);
}

const char *fl_input_as_image(const fl_translation *self, const fl_node *node, size_t input) {
    const char *value = self->values[node->inputs[input]];
    const fl_shape shape = self->graph->nodes[node->inputs[input]].shape;
    return fl_is_vector(shape) ? fl_onnx_reshape(self->onnx, value, FL_LIST(int64_t, 0, shape.channels, 1, 1))
                               : value;
}

const char *fl_image_as_value(const fl_translation *self, const fl_node *node, const char *image) {
    return fl_is_vector(node->shape) ? FL_NODE(self->onnx, "Flatten", image) : image;
}

const char *fl_node_constant(const fl_translation *self, const fl_node *node, size_t tensor) {
    if (tensor >= node->tensor_count)
        return "";
    const fl_tensor *own = &self->graph->layout.tensors[node->first_tensor + tensor];
    return fl_onnx_tensor(self->onnx, own->name, FL_ONNX_FLOAT, (size_t)own->rank, own->shape,
                          self->weights + own->offset);
}

const char *fl_rows_as_sessions(const fl_translation *self, const char *rows, int64_t values) {
    fl_onnx *onnx = self->onnx;
    const char *last = fl_onnx_integers(onnx, 1, &values);
    const char *shape = fl_onnx_along(onnx, "Concat", 0, FL_LIST(const char *, self->extent, last));
    return FL_NODE(onnx, "Reshape", rows, shape);
}

static void declare_inputs(fl_translation *self, const fl_table *table) {
    fl_onnx *onnx = self->onnx;
    const fl_graph *graph = self->graph;
    const fl_shape shape = graph->nodes[0].shape;
    if (table) {
        fl_translate_table(self, table);
    } else if (graph->sample_kind == FL_SAMPLE_TABLE) {
        if (graph->features > 0)
            self->values[0] = fl_onnx_input(onnx, "features", FL_ONNX_FLOAT,
                                            FL_LIST(fl_onnx_axis, FL_BATCH_AXIS, {graph->features, NULL}));
        if (graph->id_columns > 0)
            self->ids = fl_onnx_input(onnx, "ids", FL_ONNX_INT64,
                                      FL_LIST(fl_onnx_axis, FL_BATCH_AXIS, {graph->id_columns, NULL}));
    } else if (graph->sample_kind == FL_SAMPLE_SESSION) {
        const char *items =
            fl_onnx_input(onnx, "items", FL_ONNX_INT64, FL_LIST(fl_onnx_axis, FL_BATCH_AXIS, STEP_AXIS));
        self->extent = FL_NODE(onnx, "Shape", items);
        self->ids = fl_onnx_reshape(onnx, items, FL_LIST(int64_t, -1, 1));
    } else {
        const fl_onnx_axis axes[] = {
            FL_BATCH_AXIS, {shape.channels, NULL}, {shape.height, NULL}, {shape.width, NULL}};
        self->values[0] = fl_image_as_value(
            self, graph->nodes, fl_onnx_input(onnx, "images", FL_ONNX_FLOAT, FL_COUNT(axes), axes));
    }
}

/* Leaves the scores only each session's last row to read. */
static void keep_last_steps(const fl_translation *self, const fl_node *scores) {
    fl_onnx *onnx = self->onnx;

    const fl_shape shape = self->graph->nodes[scores->inputs[0]].shape;
    const char *lengths = fl_onnx_input(onnx, "lengths", FL_ONNX_INT64, FL_LIST(fl_onnx_axis, FL_BATCH_AXIS));
    const char *last = FL_NODE(onnx, "Sub", lengths, fl_onnx_integer(onnx, 1));
    last = fl_onnx_reshape(onnx, last, FL_LIST(int64_t, -1, 1));
    const char *sessions = fl_rows_as_sessions(self, self->values[scores->inputs[0]], fl_shape_size(shape));
    const char *rows = FL_NODE(onnx, "GatherND", sessions, last);
    fl_onnx_set_integer(onnx, "batch_dims", 1);
    self->values[scores->inputs[0]] = rows; /* the scores would flatten it anyway */
}

static void declare_value(fl_onnx *onnx, const fl_table *table, const char *value, int64_t outputs) {
    if (table) {
        value = fl_onnx_cast(onnx, value, FL_ONNX_DOUBLE);
        value = FL_NODE(onnx, "Mul", value, fl_onnx_double(onnx, table->label->scale.deviation));
        value = FL_NODE(onnx, "Add", value, fl_onnx_double(onnx, table->label->scale.mean));
    }
    fl_onnx_output(onnx, "value", value, table ? FL_ONNX_DOUBLE : FL_ONNX_FLOAT,
                   FL_LIST(fl_onnx_axis, FL_BATCH_AXIS, {outputs, NULL}));
}

static void declare_scores(const fl_translation *self, const fl_onnx_source *source, const char *logits,
                           int64_t outputs) {
    fl_onnx *onnx = self->onnx;
    fl_onnx_axis axes[] = {FL_BATCH_AXIS, STEP_AXIS, {0}};
    const size_t rank = source->every_step ? 3 : 2;
    if (source->every_step)
        logits = fl_rows_as_sessions(self, logits, outputs);
    axes[rank - 1] = (fl_onnx_axis){outputs, NULL};
    fl_onnx_output(onnx, "logits", logits, FL_ONNX_FLOAT, rank, axes);
    const char *probabilities = NULL;
    if (outputs < source->classes) { /* one logit is the second class's, over the first's */
        const char *opposite = FL_NODE(onnx, "Neg", logits);
        const char *both = fl_onnx_along(onnx, "Concat", 1, FL_LIST(const char *, opposite, logits));
        probabilities = FL_NODE(onnx, "Sigmoid", both);
    } else {
        probabilities = FL_NODE(onnx, "Softmax", logits);
    }
    axes[rank - 1].size = source->classes;
    fl_onnx_output(onnx, "probabilities", probabilities, FL_ONNX_FLOAT, rank, axes);
}

fl_status fl_onnx_translate(fl_onnx *onnx, const fl_onnx_source *source, fl_error *error) {
    const fl_graph *graph = source->graph;
    for (size_t i = 1; i < graph->count; i++)
        if (!fl_translator_of(graph->nodes[i].layer.kind))
            return FL_REJECT(error, "layer %s has no form in ONNX", graph->nodes[i].name);
    fl_translation self = {.onnx = onnx,
                           .graph = graph,
                           .weights = source->weights,
                           .values = (const char **)calloc(graph->count, sizeof(char *))};
    if (!self.values)
        return FL_NO_MEMORY(error);
    fl_onnx_scope(onnx, graph->nodes[0].name);
    declare_inputs(&self, source->table);
    for (size_t i = 1; i < graph->count; i++) {
        const fl_node *node = &graph->nodes[i];
        fl_onnx_scope(onnx, node->name);
        if (node->layer.kind == FL_LAYER_SCORES && !source->every_step)
            keep_last_steps(&self, node);
        self.values[i] = fl_translator_of(node->layer.kind)(&self, node);
    }
    const char *last = self.values[graph->count - 1];
    const int64_t outputs = fl_graph_output(graph)->shape.channels;
    if (source->regresses)
        declare_value(onnx, source->table, last, outputs);
    else
        declare_scores(&self, source, last, outputs);
    free((void *)self.values);
    return FL_OK;
}
