/* Steering a network's steps from outside, by the terms that fl_transform_settings adds to its gradient. */
#ifndef FL_NN_TRANSFORM_H
#define FL_NN_TRANSFORM_H

#include "nn/network.h"

/* Each copies a value for every weight, laid out as fl_graph_layout says; those of exempt tensors are
 * ignored. Both start at zero. A network whose settings lack the term refuses it. */
fl_status fl_transform_set_anchor(fl_network *network, const float *anchor, fl_error *error);
fl_status fl_transform_set_offsets(fl_network *network, const float *offsets, fl_error *error);

/* Works a tensor's gradient out from its `change` since fl_network_set_state was given `state`: the one
 * gradient that, in each of the steps since, would have moved it so far. That is a weighted mean of the
 * steps' gradients, with their decay and transform.
 *
 * Gives false and writes nothing if no gradient could have moved the tensor, or if the optimiser is neither
 * "sgd" nor "nesterov". It does not hold for a table's rows that some steps left out. */
bool fl_transform_infer_gradient(const fl_network *network, size_t tensor, const void *state,
                                 const float *change, float *gradient);

#endif
