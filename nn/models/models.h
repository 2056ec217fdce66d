/* How a built-in model is defined, and the blocks that the definitions share. */
#ifndef FL_NN_MODELS_MODELS_H
#define FL_NN_MODELS_MODELS_H

#include "nn/description/description.h"

enum { FL_MAX_MODEL_OPTIONS = 24 };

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
    const fl_model_option *scratch_options;         /* see fl_model_scratch_options */
    size_t scratch_option_count;

    /* Each has a value for each option. A model is described, unless it is a detector. */
    fl_status (*describe)(const fl_model_value *values, const fl_description_data *data, fl_graph **graph,
                          fl_error *error);

    /* A detector gives its settings, and adds its layers to a graph that holds only its input. */
    fl_detector_settings (*detector)(const fl_model_value *values);
    fl_status (*build)(fl_graph *graph, const fl_model_value *values, int64_t classes, fl_error *error);
} fl_model_type;

extern const fl_model_type fl_mnist_cnn_model, fl_lenet_model, fl_mnist_mlp_model, fl_mnist_softmax_model;
extern const fl_model_type fl_linear_model, fl_mlp_model, fl_gru4rec_model;
extern const fl_model_type fl_faster_rcnn_tiny_model, fl_faster_rcnn_r18_fpn_model,
    fl_faster_rcnn_r50_fpn_model;

fl_status fl_model_describe(const fl_value *layers, size_t count, const fl_description_data *data,
                            fl_graph **graph, fl_error *error);

static inline size_t fl_model_last(const fl_graph *graph) {
    return graph->count - 1;
}

/* Adds a layer that reads the nodes of these indices. Its name is formatted. */
fl_status fl_model_add(fl_graph *graph, fl_layer layer, const size_t *inputs, size_t input_count,
                       fl_error *error, const char *name, ...) FL_PRINTF(6, 7);

/* Appends a ReLU, named after the last layer. */
fl_status fl_model_add_relu(fl_graph *graph, fl_error *error);

/* Appends a linear layer; a hidden one is followed by a ReLU. */
fl_status fl_model_add_linear(fl_graph *graph, const char *name, int64_t features, fl_error *error);
fl_status fl_model_add_hidden(fl_graph *graph, const char *name, int64_t features, fl_error *error);

#endif
