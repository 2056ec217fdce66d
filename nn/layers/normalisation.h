/* torch.nn.BatchNorm2d and torch.nn.GroupNorm: y = (x - mean) / sqrt(variance + epsilon) * weight + bias,
 * with a weight and a bias for each channel, and the biased variance.
 *
 * Group norm takes its mean and variance from each row's group of channels. Batch norm takes them from each
 * channel of the whole batch when training, and moves its running figures by its momentum towards that
 * mean and the unbiased variance (the biased one, if a channel has one value). It uses the running figures
 * instead, and leaves them alone, when not training or if it is frozen. */
#ifndef FL_NN_LAYERS_NORMALISATION_H
#define FL_NN_LAYERS_NORMALISATION_H

#include "nn/graph.h"

/* The defaults. */
#define FL_NORM_EPSILON 1e-5
#define FL_NORM_MOMENTUM 0.1

/* The order of the tensors. Group norm has the first two. */
enum { FL_NORM_WEIGHT, FL_NORM_BIAS, FL_NORM_MEAN, FL_NORM_VARIANCE, FL_NORM_TENSORS };

/* A frozen batch norm's weight and bias may still train. */
static inline bool fl_batch_norm_is_frozen(const fl_graph *graph, const fl_node *node) {
    const fl_tensor *tensors = &graph->layout.tensors[node->first_tensor];
    return tensors[FL_NORM_MEAN].kind == FL_TENSOR_FROZEN ||
           tensors[FL_NORM_VARIANCE].kind == FL_TENSOR_FROZEN;
}

#endif
