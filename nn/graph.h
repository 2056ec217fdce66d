/* A model's structure: nodes that name their inputs, each after the nodes that it reads. Node 0 is the input,
 * and the last node gives the logits. Back ends read these structures; only the functions change them.
 *
 * Layers work on rows. For images a row is a sample. For sessions it is a click: the first layer is an
 * embedding, the last one scores the items, and only a recurrent layer relates one row to another.
 * A graph for scenes is a detector, in two stages: up to its anchor scores a row is a picture, and from its
 * RoIAlign on it is a region of one. Its shapes are the largest, and each pass gives the actual ones.
 *
 * A node may have many readers, whose gradients add up. A node with no parameter in or before it needs no
 * gradient; so a frozen stem costs only its forward pass. */
#ifndef FL_NN_GRAPH_H
#define FL_NN_GRAPH_H

#include "nn/detection/settings.h"
#include "nn/model.h"

#include <stdbool.h>

enum { FL_MAX_NODE_INPUTS = 2 * FL_MAX_LEVELS, FL_MAX_NODE_NAME = 63, FL_MAX_SAMPLE_VALUES = 1 << 26 };

/* Of one row. A vector is channels x 1 x 1. */
typedef struct {
    int64_t channels, height, width;
} fl_shape;

static inline int64_t fl_shape_size(fl_shape shape) {
    return shape.channels * shape.height * shape.width;
}

typedef enum {
    FL_LAYER_INPUT,
    FL_LAYER_CONVOLUTION,
    FL_LAYER_LINEAR,
    FL_LAYER_MAX_POOL,
    FL_LAYER_RELU,
    FL_LAYER_DROPOUT,
    FL_LAYER_EMBEDDING,
    FL_LAYER_GRU,
    FL_LAYER_SCORES,
    FL_LAYER_BATCH_NORM,
    FL_LAYER_GROUP_NORM,
    FL_LAYER_ADD,
    FL_LAYER_UPSAMPLE_ADD,
    FL_LAYER_ANCHOR_SCORES,
    FL_LAYER_ROI_ALIGN,
    FL_LAYER_REGION_SCORES,
    FL_LAYER_COUNT
} fl_layer_kind;

/* A square window that slides over an image. */
typedef struct {
    int64_t kernel, stride, padding;
} fl_window;

/* How a layer's weight starts. With all but the first, its bias starts at zero. */
typedef enum {
    FL_START_STANDARD, /* as PyTorch's layer does */
    FL_START_FAN_OUT,  /* convolution, linear: normal, with a variance of 2 / fan-out */
    FL_START_FAN_IN,   /* convolution, linear: uniform, with a variance of 1 / fan-in */
    FL_START_SMALL,    /* convolution, linear: normal, with a deviation of 0.01 */
    FL_START_ZERO      /* convolution, linear, batch and group norm */
} fl_start;

typedef struct {
    fl_layer_kind kind;
    int64_t outputs;   /* convolution: channels; linear, embedding, GRU: features; scores: items */
    fl_window window;  /* convolution, max-pool; RoIAlign: `kernel` is the side of its output */
    double fraction;   /* dropout: how much is dropped */
    int64_t items;     /* embedding */
    int64_t level;     /* GRU: its place in a stack, from 0 */
    int64_t negatives; /* scores: items drawn for a sampled softmax, or 0 for the full one */
    bool tied;         /* scores: its weight is the embedding's, so it has only a bias of its own */
    bool unbiased;     /* convolution: it has only a weight */
    int64_t groups;    /* group norm */
    size_t borrows;    /* convolution: an earlier node whose tensors it uses too, or 0 */
    fl_start start;
} fl_layer;

typedef struct {
    char name[FL_MAX_NODE_NAME + 1];
    fl_layer layer;
    size_t inputs[FL_MAX_NODE_INPUTS], input_count; /* indices of nodes */
    size_t readers;                                 /* how many inputs name this node */
    fl_shape shape;                                 /* of its output */
    size_t first_tensor, tensor_count; /* weights, biases, statistics; a borrower has its lender's */
    bool per_region;                   /* it is in a detector's second stage */
} fl_node;

struct fl_graph {
    fl_sample_kind sample_kind;
    fl_node *nodes;
    size_t count;
    fl_layout layout;
    fl_detector_settings detector; /* for scenes */
    size_t anchor_scores;          /* for scenes: that node, which the RoIAlign follows */
};

/* A graph of one node, named "input": an image of this shape, a click, or a colour picture in the largest
 * square that a batch with the detector's framing can be padded to. */
fl_status fl_graph_new(fl_shape input, fl_graph **graph, fl_error *error);
fl_status fl_graph_new_for_sessions(fl_graph **graph, fl_error *error);
fl_status fl_graph_new_for_scenes(const fl_detector_settings *detector, fl_graph **graph, fl_error *error);

/* Adds a node that reads the named nodes. After a failure the graph can only be freed. */
fl_status fl_graph_add(fl_graph *graph, const char *name, fl_layer layer, const char *const *inputs,
                       size_t input_count, fl_error *error);

/* Adds a node that reads the last one. */
fl_status fl_graph_append(fl_graph *graph, const char *name, fl_layer layer, fl_error *error);

/* The embedding of a graph for sessions is its first layer, so this is the tensor that tied scores use. */
enum { FL_EMBEDDING_TENSOR = 0 };

/* A node's output in one pass. */
typedef struct {
    int64_t rows;
    fl_shape shape;
} fl_extent;

/* Writes every node's extent in a pass with so many rows, for images or sessions. */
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
