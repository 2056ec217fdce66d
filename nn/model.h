/* The built-in models. Each is a graph of layers, which describes the model and holds no weights. */
#ifndef FL_NN_MODEL_H
#define FL_NN_MODEL_H

#include "base/batch.h"
#include "base/layout.h"

typedef struct fl_graph fl_graph;
typedef struct fl_description_data fl_description_data;

typedef struct {
    const char *name;
    double value; /* true is 1 and false is 0 */
} fl_model_option;

/* docs/models.md lists the models and their options. */
typedef struct {
    const char *name;
    int64_t channels, height, width; /* of one image; not read for sessions or scenes */
    int64_t classes;                 /* for sessions, the items; a detector's omit the background */
    const fl_model_option *options;  /* those left out take their defaults */
    size_t option_count;
} fl_model_spec;

/* What the named model takes. Refuses an unknown model as fl_model_build does. */
fl_status fl_model_sample_kind(const char *name, fl_sample_kind *kind, fl_error *error);

/* Some models' defaults freeze layers, which suits only pretrained weights. These are the options that should
 * take their place when there are none. Other names have no such options. */
const fl_model_option *fl_model_scratch_options(const char *name, size_t *count);

/* Refuses an unknown model or option, suggesting the nearest, and an input too small for the model. */
fl_status fl_model_build(const fl_model_spec *spec, fl_graph **graph, fl_error *error);

/* The same, where `data` says more than a spec can, as it must of a table. */
fl_status fl_model_build_for(const fl_model_spec *spec, const fl_description_data *data, fl_graph **graph,
                             fl_error *error);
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
