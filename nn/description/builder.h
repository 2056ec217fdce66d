/* What the types of layer share while a description becomes a graph. */
#ifndef FL_NN_DESCRIPTION_BUILDER_H
#define FL_NN_DESCRIPTION_BUILDER_H

#include "nn/description/description.h"
#include "nn/description/entry.h"

/* An entry in its place among the others. */
typedef struct {
    fl_entry entry;
    char name[FL_MAX_NODE_NAME + 1];
    size_t inputs[FL_MAX_NODE_INPUTS], input_count; /* earlier steps */
    size_t readers, linear_readers;
    bool feeds_outputs;    /* some layer after it chooses a width */
    bool feeds_recurrence; /* a recurrent layer reads it, directly or through layers that choose none */
    size_t node;           /* that gives its output, once it is built */
    fl_shape shape;
} fl_step;

/* The first step is the input, whether or not the description has an entry for it. */
typedef struct {
    fl_step *steps;
    size_t count;
    bool implied_input;
} fl_steps;

/* Reads the entries, names them and links them. The caller frees `steps->steps` whatever the result. */
fl_status fl_steps_read(const fl_value *layers, fl_steps *steps, size_t *blamed, fl_error *error);

/* The index of a step's entry, or SIZE_MAX. */
static inline size_t fl_steps_entry(const fl_steps *steps, size_t step) {
    return step - steps->implied_input;
}

struct fl_builder {
    const fl_description_data *data;
    fl_steps steps;
    fl_step *step; /* being built. Its node and shape are its first input's until it adds a layer */
    fl_graph *graph;
    fl_objective objective;
    bool loss_is_chosen;
};

/* Adds a node that reads the step's output so far, or at first its inputs, and is named after the step. A
 * suffix, unless NULL, follows that name and a dot. */
fl_status fl_builder_add(fl_builder *builder, fl_layer layer, const char *suffix, fl_error *error);

/* The shape that an input entry states or a reshape asks for: [n], [height, width] or all three. */
fl_shape fl_entry_shape(const fl_entry *entry);

/* Sets the layer's window from the entry, with the given setting as its stride. */
void fl_entry_window(const fl_entry *entry, fl_setting_id stride, fl_layer *layer);

extern const fl_entry_table fl_layer_table, fl_initialiser_table;

/* The `add` of each type. */
typedef fl_status fl_adder(fl_builder *builder, const fl_entry *entry, fl_error *error);
fl_adder fl_add_input, fl_add_loss, fl_add_softmax;
fl_adder fl_add_convolution, fl_add_linear, fl_add_scores, fl_add_embedding, fl_add_recurrent, fl_add_norm;
fl_adder fl_add_prelu, fl_add_relu, fl_add_elu, fl_add_scale, fl_add_sigmoid, fl_add_tanh, fl_add_dropout,
    fl_add_lrn;
fl_adder fl_add_pool, fl_add_global_pool;
fl_adder fl_add_elementwise, fl_add_concat, fl_add_flatten, fl_add_reshape, fl_add_slice, fl_add_reduction;
fl_adder fl_add_last_step, fl_add_identity;

/* Adds the entry's `activation`. */
fl_adder fl_add_activation;

#endif
