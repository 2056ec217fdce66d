/* What a graph knows of a kind of layer: its shapes, tensors and starting weights. Back ends compute it. */
#ifndef FL_NN_LAYERS_LAYER_H
#define FL_NN_LAYERS_LAYER_H

#include "base/random.h"
#include "nn/graph.h"

/* The graphs that a layer can be in. */
typedef enum {
    FL_IN_ANY,
    FL_IN_SESSIONS,
    FL_IN_SCENES,
    FL_IN_PICTURES /* all but sessions */,
    FL_WITH_ITEMS /* sessions, or a table with ids */
} fl_layer_home;

typedef struct {
    size_t input_count;
    bool per_level; /* it has that many inputs for each of 1 to FL_MAX_LEVELS levels */
    bool or_more;   /* it may have more, up to FL_MAX_NODE_INPUTS */
    fl_layer_home home;

    /* Checks the node's settings, sets its shape, and appends its tensors to the layout. */
    fl_status (*declare)(fl_node *node, const fl_shape *inputs, fl_layout *layout, fl_error *error);

    /* Sets the height and width of the output for a picture's actual inputs. NULL for a layer that needs
     * inputs of one size, which therefore cannot be in a detector's first stage. */
    fl_status (*measure)(const fl_layer *layer, const fl_shape *inputs, fl_shape *output, fl_error *error);

    /* Fills the node's tensors within the model's flat vector. NULL for a layer that has none. */
    void (*initialise)(fl_layer_start start, const fl_tensor *tensors, size_t count, fl_random *random,
                       float *weights);
} fl_layer_type;

extern const fl_layer_type fl_convolution_layer, fl_linear_layer, fl_max_pool_layer, fl_relu_layer;
extern const fl_layer_type fl_dropout_layer, fl_embedding_layer, fl_recurrent_layer, fl_scores_layer;
extern const fl_layer_type fl_batch_norm_layer, fl_group_norm_layer, fl_add_layer, fl_upsample_add_layer;
extern const fl_layer_type fl_anchor_scores_layer, fl_roi_align_layer, fl_region_scores_layer;
extern const fl_layer_type fl_average_pool_layer, fl_activation_layer, fl_prelu_layer, fl_lrn_layer;
extern const fl_layer_type fl_concat_layer, fl_elementwise_layer, fl_reshape_layer, fl_slice_layer;
extern const fl_layer_type fl_reduction_layer;

/* "3x32x32", for a message. */
typedef struct {
    char text[64];
} fl_shape_text;
fl_shape_text fl_shape_words(fl_shape shape);

/* Sets the node's slide, and the height and width of its output. */
fl_status fl_layer_declare_window(fl_node *node, fl_shape input, fl_error *error);

/* Each is a `measure`: what the layer's window leaves of its input, and the size of its first input. */
fl_status fl_layer_slide_window(const fl_layer *layer, const fl_shape *inputs, fl_shape *output,
                                fl_error *error);
fl_status fl_layer_keep_size(const fl_layer *layer, const fl_shape *inputs, fl_shape *output,
                             fl_error *error);

/* Appends "<name>.<suffix>". */
fl_status fl_layer_add_tensor(const fl_node *node, const char *suffix, int rank, const int64_t *shape,
                              fl_layout *layout, fl_error *error);

/* Appends "<name>.weight" of this shape, and unless it is unbiased "<name>.bias" with a value for each of its
 * rows. */
fl_status fl_layer_add_weight_and_bias(const fl_node *node, int rank, const int64_t *shape, fl_layout *layout,
                                       fl_error *error);

/* Fills the tensors, in order, with values uniform within `bound` of zero. */
void fl_layer_fill_uniform(const fl_tensor *tensors, size_t count, double bound, fl_random *random,
                           float *weights);

/* For a weight, and its bias if it has one. The standard start is uniform within 1 / sqrt(fan-in). */
void fl_layer_initialise(fl_layer_start start, const fl_tensor *tensors, size_t count, fl_random *random,
                         float *weights);

#endif
