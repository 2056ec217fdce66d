/* The built-in models. Each is a graph of layers, which describes the model and holds no weights. */
#ifndef FL_NN_MODEL_H
#define FL_NN_MODEL_H

#include "base/layout.h"

typedef struct fl_graph fl_graph;

typedef struct {
    const char *name;
    double value;
} fl_model_option;

typedef struct {
    const char *name;
    int64_t channels, height, width; /* of one input */
    int64_t classes;
    const fl_model_option *options; /* those left out take their defaults */
    size_t option_count;
} fl_model_spec;

/* Refuses an unknown model or option, suggesting the nearest, and an input too small for the model. */
fl_status fl_model_build(const fl_model_spec *spec, fl_graph **graph, fl_error *error);
void fl_graph_free(fl_graph *graph);

/* The tensors, with PyTorch's names and layouts. */
const fl_layout *fl_graph_layout(const fl_graph *graph);

/* Draws starting weights. They depend on the graph and the seed alone. */
void fl_graph_initialise(const fl_graph *graph, uint64_t seed, float *weights);

#endif
