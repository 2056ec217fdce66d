/* What the plain and the fast operation for batch norm and group norm share. */
#ifndef FL_NN_CPU_NORMALISATION_H
#define FL_NN_CPU_NORMALISATION_H

#include "nn/cpu/engine.h"
#include "nn/layers/normalisation.h"

#include <math.h>

/* The values that have one mean and variance: every pixel of these channels in these rows. */
typedef struct {
    fl_range rows, channels;
    int64_t size;
} fl_norm_set;

typedef struct {
    double mean, scale; /* the latter is 1 / sqrt(variance + epsilon) */
} fl_norm_figures;

static inline bool fl_is_norm(const fl_node *node) {
    return node->layer.kind == FL_LAYER_BATCH_NORM || node->layer.kind == FL_LAYER_GROUP_NORM;
}

static inline int64_t fl_norm_count_sets(const fl_operation *operation) {
    const fl_layer *layer = &operation->nodes->layer;
    const fl_activation *input = operation->input;
    return layer->kind == FL_LAYER_GROUP_NORM ? input->rows * layer->groups : input->shape.channels;
}

static inline fl_norm_set fl_norm_set_at(const fl_operation *operation, int64_t index) {
    const fl_layer *layer = &operation->nodes->layer;
    const fl_activation *input = operation->input;
    if (layer->kind == FL_LAYER_BATCH_NORM)
        return (fl_norm_set){{0, input->rows}, {index, index + 1}, input->rows * fl_activation_pixels(input)};
    const int64_t row = index / layer->groups, width = input->shape.channels / layer->groups;
    const int64_t first = index % layer->groups * width;
    return (fl_norm_set){{row, row + 1}, {first, first + width}, width * fl_activation_pixels(input)};
}

/* Whether this pass takes its figures from its own values, rather than using the running ones. */
static inline bool fl_norm_measures(const fl_operation *operation) {
    const fl_engine *engine = operation->engine;
    return operation->nodes->layer.kind == FL_LAYER_GROUP_NORM ||
           (engine->pass->purpose == FL_TO_TRAIN &&
            !fl_batch_norm_is_frozen(engine->graph, operation->nodes));
}

/* Of a batch norm. */
static inline fl_norm_figures fl_norm_running_figures(const fl_engine *engine, const fl_node *node,
                                                      int64_t channel) {
    const fl_parameter *tensors = fl_engine_tensors(engine, node);
    return (fl_norm_figures){
        tensors[FL_NORM_MEAN].planes[FL_WEIGHTS][channel],
        1 / sqrt(tensors[FL_NORM_VARIANCE].planes[FL_WEIGHTS][channel] + node->layer.epsilon)};
}

/* The figures of a set with this mean and biased variance. A batch norm moves its running ones. */
static inline fl_norm_figures fl_norm_adopt(const fl_operation *operation, fl_norm_set set, double mean,
                                            double variance) {
    if (operation->nodes->layer.kind == FL_LAYER_BATCH_NORM) {
        const double momentum = operation->nodes->layer.momentum;
        const double unbiased = variance * (double)set.size / (double)FL_MAX(set.size - 1, 1);
        float *means = operation->weight[FL_NORM_MEAN].planes[FL_WEIGHTS] + set.channels.begin;
        float *variances = operation->weight[FL_NORM_VARIANCE].planes[FL_WEIGHTS] + set.channels.begin;
        *means = (float)((1 - momentum) * *means + momentum * mean);
        *variances = (float)((1 - momentum) * *variances + momentum * unbiased);
    }
    return (fl_norm_figures){mean, 1 / sqrt(variance + operation->nodes->layer.epsilon)};
}

#endif
