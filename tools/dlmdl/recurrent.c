/* Cells, their wrappers and their unrolling, with TensorFlow's meanings. A cell makes layers each time that
 * static_rnn or a wrapper applies it, so stacked cells have separate weights. */
#include "tools/dlmdl/translate.h"

#include <string.h>

static bool is_wrapper(const fl_dlmdl_node *node) {
    return node->type->part == FL_PART_CELL && node->type->translate != fl_translate_cell;
}

/* The cell that a wrapper or static_rnn reads, or NULL. */
static fl_dlmdl_node *cell_of(const fl_dlmdl_node *node) {
    fl_dlmdl_node *cell = node->links[0].from;
    if (cell->type->part != FL_PART_CELL)
        fl_fields_reject(&node->attributes,
                         "port input links to %s, but %s needs an lstm, gru or rnn, or a wrapper of one",
                         cell->name, node->type->name);
    return node->attributes.reading->status == FL_OK ? cell : NULL;
}

static fl_flow apply_inner(const fl_dlmdl_node *node, fl_flow input) {
    fl_dlmdl_node *cell = cell_of(node);
    return cell ? cell->type->translate(cell, input) : input;
}

/* TensorFlow starts a cell's input and recurrent weights as one matrix, by Glorot's uniform rule. */
FL_TRANSLATOR(cell) {
    fl_fields *attributes = &node->attributes;
    const fl_dlmdl_input *data = &attributes->reading->file->input;
    const char *type = node->type->name;
    if (data->hidden_size == 0)
        fl_fields_reject(attributes, "a cell takes its size from the input layer, but %s has no hidden_size",
                         data->name);
    if (input.shape.rank != 2 && !(input.shape.rank == 3 && input.shape.size[0] == 1))
        fl_fields_reject(attributes, "%s needs a sequence, or an image of one channel, but gets %s", type,
                         fl_dlmdl_shape_text(input.shape).text);
    if (attributes->reading->status != FL_OK)
        return input;
    const int64_t *size = &input.shape.size[input.shape.rank - 2]; /* steps, features */
    int gates = strcmp(type, "lstm") == 0 ? 4 : strcmp(type, "gru") == 0 ? 3 : 1;
    double limit = round(1e6 * sqrt(6.0 / (double)(size[1] + (1 + gates) * data->hidden_size))) / 1e6;
    json_t *settings =
        json_pack("{s:I, s:b, s:b, s:{s:s, s:f, s:f}, s:{s:s, s:f}}", "outputs",
                  (json_int_t)data->hidden_size, "sequence", true, "single_bias", gates != 3, "init", "type",
                  "uniform", "min", -limit, "max", limit, "bias_init", "type", "constant", "value", 0.0);
    if (gates == 4)
        fl_reading_check(
            attributes->reading,
            json_object_set_new(settings, "forget_bias",
                                json_real(fl_field_number(attributes, "forget_bias", 1, -100, 100))) == 0);
    fl_field_choice(attributes, "activation", 0, FL_CHOICES("tanh"));
    fl_field(attributes, "state_is_tuple");
    return fl_flow_then(node, NULL, type, input, (fl_dlmdl_shape){2, {size[0], data->hidden_size}}, settings);
}

static fl_flow drop(fl_dlmdl_node *node, const char *key, const char *suffix, fl_flow input) {
    double rate = fl_field_number(&node->attributes, key, 0, 0, 0.999);
    return rate == 0
               ? input
               : fl_flow_then(node, suffix, "dropout", input, input.shape, json_pack("{s:f}", "rate", rate));
}

FL_TRANSLATOR(dropout_wrapper) {
    if (fl_field_number(&node->attributes, "state_dropout_ratio", 0, 0, 1) != 0)
        fl_fields_reject(&node->attributes,
                         "state_dropout_ratio must be 0: Flurry drops only a cell's inputs and outputs");
    return drop(node, "output_dropout_ratio", "out",
                apply_inner(node, drop(node, "input_dropout_ratio", "in", input)));
}

FL_TRANSLATOR(multi_cells) {
    fl_field(&node->attributes, "state_is_tuple");
    for (int64_t left = fl_field_integer(&node->attributes, "num_cells", FL_NO_DEFAULT, 1, 64); left > 0;
         left--)
        input = apply_inner(node, input);
    return input;
}

FL_TRANSLATOR(static_rnn) {
    fl_field_choice(&node->attributes, "initial_state", 0, FL_CHOICES("ZERO"));
    const fl_dlmdl_node *innermost = cell_of(node);
    while (innermost && is_wrapper(innermost))
        innermost = cell_of(innermost);
    return innermost ? apply_inner(node, fl_flow_of(innermost, 0)) : input;
}

fl_flow fl_flow_settle(fl_dlmdl_node *node, fl_flow input) {
    const fl_dlmdl_input *data = &node->attributes.reading->file->input;
    if (input.shape.rank != 2 || data->source == FL_DLMDL_PTB)
        return input;
    if (data->hidden_size == 0)
        return fl_flow_then(node, "flat", "reshape", input,
                            (fl_dlmdl_shape){1, {fl_dlmdl_count(input.shape)}},
                            json_pack("{s:[I]}", "shape", (json_int_t)fl_dlmdl_count(input.shape)));
    return fl_flow_then(node, "last", "last_step", input, (fl_dlmdl_shape){1, {input.shape.size[1]}},
                        json_object());
}
