/* The built-in models. Each is a graph of layers, which describes the model and holds no weights. */
#ifndef FL_NN_MODEL_H
#define FL_NN_MODEL_H

#include "base/batch.h"
#include "base/layout.h"

typedef struct fl_graph fl_graph;

typedef struct {
    const char *name;
    double value; /* true is 1 and false is 0 */
} fl_model_option;

/* "gru4rec" takes sessions, and has these options:
 *   embedding, hidden  the sizes of an item's vector and of the GRU's state (100 and 100)
 *   layers             GRU layers (1)
 *   dropout            the fraction dropped in training, from 0 to below 1 (0)
 *   tied               1: the output layer's weight is the embedding, so both sizes must be equal (0)
 *   negatives          items drawn in each training step for a sampled softmax; 0 is the full softmax (0) */
typedef struct {
    const char *name;
    int64_t channels, height, width; /* of one image; 0 for sessions */
    int64_t classes;                 /* for sessions, the items in the vocabulary */
    const fl_model_option *options;  /* those left out take their defaults */
    size_t option_count;
} fl_model_spec;

/* What the named model takes. Refuses an unknown model as fl_model_build does. */
fl_status fl_model_sample_kind(const char *name, fl_sample_kind *kind, fl_error *error);

/* Refuses an unknown model or option, suggesting the nearest, and an input too small for the model. */
fl_status fl_model_build(const fl_model_spec *spec, fl_graph **graph, fl_error *error);
void fl_graph_free(fl_graph *graph);

/* The tensors, with PyTorch's names and layouts. */
const fl_layout *fl_graph_layout(const fl_graph *graph);

/* Makes a tensor FL_TENSOR_FROZEN, before any network is made of the graph. */
void fl_graph_freeze(fl_graph *graph, size_t tensor);

/* How a detector wants its pictures sized. */
fl_framing fl_graph_framing(const fl_graph *graph);

/* Draws starting weights. They depend on the graph and the seed alone. */
void fl_graph_initialise(const fl_graph *graph, uint64_t seed, float *weights);

#endif
