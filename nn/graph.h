/* A model's structure: nodes that name their inputs, each after the nodes that it reads. Node 0 is the input,
 * and the last node gives the logits. Back ends read these structures; only the functions change them.
 *
 * Layers work on rows. For images and tables a row is a sample. For sessions it is a click or a word: the
 * first layer is an embedding, the last one scores the items, and only a recurrent layer relates one row to
 * another. A graph for scenes is a detector, in two stages: up to its anchor scores a row is a picture, and
 * from its RoIAlign on it is a region of one. Its shapes are the largest, and each pass gives the actual
 * ones.
 *
 * A node may have many readers, whose gradients add up. A node with no parameter in or before it needs no
 * gradient; so a frozen stem costs only its forward pass. */
#ifndef FL_NN_GRAPH_H
#define FL_NN_GRAPH_H

#include "nn/detection/settings.h"
#include "nn/layer.h"
#include "nn/model.h"

#include <stdbool.h>

enum { FL_MAX_NODE_INPUTS = 2 * FL_MAX_LEVELS, FL_MAX_NODE_NAME = 63, FL_MAX_SAMPLE_VALUES = 1 << 26 };

/* A window's way along one side: place i covers `kernel` cells from i * stride - before on. The node's shape
 * gives the number of places, and the last may reach past the padding that comes `after` the input. */
typedef struct {
    int64_t kernel, stride, before, after;
} fl_travel;

/* An average is over the window's cells in the input and, if it `counts_padding`, in the padding. So it is
 * Caffe's and PyTorch's, and with FL_FIT_SAME TensorFlow's. */
typedef struct {
    fl_travel down, across;
    bool counts_padding;
} fl_slide;

typedef struct {
    char name[FL_MAX_NODE_NAME + 1];
    fl_layer layer;
    size_t inputs[FL_MAX_NODE_INPUTS], input_count; /* indices of nodes */
    size_t readers;                                 /* how many inputs name this node */
    fl_shape shape;                                 /* of its output */
    size_t first_tensor, tensor_count; /* weights, biases, statistics; a borrower has its lender's */
    bool per_region;                   /* it is in a detector's second stage */

    /* Convolution, pooling: the window as it was worked out. Unless it is `irregular`, the node has one group
     * and computes what `layer.window` alone would, rounding down; only an average's divisor needs more. */
    fl_slide slide;
    bool irregular;
} fl_node;

/* The loss of one prediction. The last two are means over the outputs, as in PyTorch. */
typedef enum { FL_SOFTMAX_CROSS_ENTROPY, FL_SIGMOID_CROSS_ENTROPY, FL_MEAN_SQUARED_ERROR } fl_loss;

/* What training lowers and the totals count. All zeros is the default, and a detector takes no other. */
typedef struct {
    fl_loss loss;    /* sessions have only the first */
    int64_t top_k;   /* softmax, not for sessions: the k of fl_totals.in_top_k, or 0 */
    bool sums_steps; /* sessions: a step's loss is the sum over targets divided by sessions, not by targets */
} fl_objective;

struct fl_graph {
    fl_sample_kind sample_kind;
    fl_node *nodes;
    size_t count;
    fl_layout layout;
    fl_objective objective;
    int64_t features, id_columns, items; /* for a table, as fl_graph_new_for_table got them */
    fl_detector_settings detector;       /* for scenes */
    size_t anchor_scores;                /* for scenes: that node, which the RoIAlign follows */
};

/* A graph of one node, named "input": an image of this shape, a click, or a colour picture in the largest
 * square that a batch with the detector's framing can be padded to. */
fl_status fl_graph_new(fl_shape input, fl_graph **graph, fl_error *error);
fl_status fl_graph_new_for_sessions(fl_graph **graph, fl_error *error);
fl_status fl_graph_new_for_scenes(const fl_detector_settings *detector, fl_graph **graph, fl_error *error);

/* A row of a table has `features` floats and `id_columns` ids; one of the two may be 0. The ids of all
 * columns are numbered together, from 0 to items - 1. "input" is the floats, but an embedding that names it
 * gets the ids. Without features, nothing else can read it. */
fl_status fl_graph_new_for_table(int64_t features, int64_t id_columns, int64_t items, fl_graph **graph,
                                 fl_error *error);

/* Adds a node that reads the named nodes. After a failure the graph can only be freed. */
fl_status fl_graph_add(fl_graph *graph, const char *name, fl_layer layer, const char *const *inputs,
                       size_t input_count, fl_error *error);

/* Adds a node that reads the last one. */
fl_status fl_graph_append(fl_graph *graph, const char *name, fl_layer layer, fl_error *error);

/* Sets the objective after the last node, and refuses a graph that cannot run: a node that nothing reads, or
 * sessions that do not end in scores. A graph with the default objective need not call it. */
fl_status fl_graph_finish(fl_graph *graph, fl_objective objective, fl_error *error);

/* The settings of a node's tensor, counted from its first; NULL for a statistic. */
const fl_tensor_settings *fl_node_tensor_settings(const fl_node *node, size_t tensor);

/* The floating-point operations of the node's forward pass on one row. A multiply-add is two, and biases and
 * gates are left out, as in PyTorch's counter. Other layers count one for each value that they combine. */
double fl_node_flops(const fl_graph *graph, const fl_node *node);

/* The embedding of a graph for sessions is its first layer, so this is the tensor that tied scores use. */
enum { FL_EMBEDDING_TENSOR = 0 };

/* A node's output in one pass. */
typedef struct {
    int64_t rows;
    fl_shape shape;
} fl_extent;

/* Writes every node's extent in a pass with so many rows, unless the graph is for scenes. */
void fl_graph_measure(const fl_graph *graph, int64_t rows, fl_extent *extents);

/* The same for a batch of pictures padded to this size; the second stage gets no rows yet. Refuses a size
 * that is larger than the input's, or does not suit a layer. */
fl_status fl_graph_measure_scenes(const fl_graph *graph, int64_t pictures, int64_t height, int64_t width,
                                  fl_extent *extents, fl_error *error);
void fl_graph_measure_regions(const fl_graph *graph, int64_t regions, fl_extent *extents);

static inline const fl_node *fl_graph_output(const fl_graph *graph) {
    return &graph->nodes[graph->count - 1];
}

#endif
