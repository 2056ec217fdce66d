/* What a graph knows of a kind of layer: its shapes, tensors and starting weights. Back ends compute it. */
#ifndef FL_NN_LAYERS_LAYER_H
#define FL_NN_LAYERS_LAYER_H

#include "base/random.h"
#include "nn/graph.h"

typedef struct {
    size_t input_count;
    bool needs_sessions;

    /* Checks the node's settings, sets its shape, and appends its tensors to the layout. */
    fl_status (*declare)(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error);

    /* Fills the node's tensors within the model's flat vector. NULL for a layer that has none. */
    void (*initialise)(const fl_tensor *tensors, size_t count, fl_random *random, float *weights);
} fl_layer_type;

extern const fl_layer_type fl_convolution_layer, fl_linear_layer, fl_max_pool_layer, fl_relu_layer;
extern const fl_layer_type fl_dropout_layer, fl_embedding_layer, fl_gru_layer, fl_scores_layer;

/* Sets the height and width that the node's window leaves of `input`. */
fl_status fl_layer_slide_window(fl_node *node, fl_shape input, fl_error *error);

/* Appends "<name>.<suffix>". */
fl_status fl_layer_add_tensor(const fl_node *node, const char *suffix, int rank, const int64_t *shape,
                              fl_layout *layout, fl_error *error);

/* Appends "<name>.weight" of this shape, and "<name>.bias" with a value for each of its rows. */
fl_status fl_layer_add_weight_and_bias(const fl_node *node, int rank, const int64_t *shape, fl_layout *layout,
                                       fl_error *error);

/* Fills the tensors, in order, with values uniform within `bound` of zero. */
void fl_layer_fill_uniform(const fl_tensor *tensors, size_t count, double bound, fl_random *random,
                           float *weights);

/* PyTorch's default for a weight and its bias: uniform within 1 / sqrt(fan-in). */
void fl_layer_initialise_uniform(const fl_tensor *tensors, size_t count, fl_random *random, float *weights);

#endif
