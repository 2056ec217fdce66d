/* How a built-in model is defined, and the blocks that the definitions share. */
#ifndef FL_NN_MODELS_MODELS_H
#define FL_NN_MODELS_MODELS_H

#include "nn/graph.h"

enum { FL_MAX_MODEL_OPTIONS = 8 };

typedef enum {
    FL_RANGE_SIZE,    /* a whole number from 1 to `max` */
    FL_RANGE_COUNT,   /* a whole number from 0 to `max` */
    FL_RANGE_FRACTION /* from 0 to below `max` */
} fl_model_range;

typedef struct {
    const char *name;
    fl_model_range range;
    int64_t standard, max;
} fl_model_setting;

/* An option's value, and its whole part. */
typedef struct {
    double number;
    int64_t whole;
} fl_model_value;

typedef struct {
    const char *name;
    fl_sample_kind sample_kind;
    fl_model_setting options[FL_MAX_MODEL_OPTIONS]; /* the unused ones have no name */

    /* Adds the layers to a graph that holds only its input. There is a value for each option. */
    fl_status (*build)(fl_graph *graph, const fl_model_value *values, int64_t classes, fl_error *error);
} fl_model_type;

extern const fl_model_type fl_mnist_cnn_model, fl_lenet_model, fl_mnist_mlp_model, fl_mnist_softmax_model;
extern const fl_model_type fl_gru4rec_model;

/* Appends a convolution of stride 1, a ReLU, and a max-pool unless `pool` is 1. */
fl_status fl_model_add_convolution(fl_graph *graph, const char *name, int64_t channels, int64_t kernel,
                                   int64_t padding, int64_t pool, fl_error *error);

/* Appends nothing if the fraction is 0. */
fl_status fl_model_add_dropout(fl_graph *graph, double fraction, fl_error *error);

/* Appends a linear layer; a hidden one is followed by a ReLU. */
fl_status fl_model_add_linear(fl_graph *graph, const char *name, int64_t features, fl_error *error);
fl_status fl_model_add_hidden(fl_graph *graph, const char *name, int64_t features, fl_error *error);

#endif
