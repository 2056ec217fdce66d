/* The settings that a layer gives its weights and biases. */
#ifndef FL_NN_LAYERS_INITIALISER_H
#define FL_NN_LAYERS_INITIALISER_H

#include "base/random.h"
#include "nn/graph.h"

/* `role` is "weight" or "bias". */
fl_status fl_tensor_settings_check(const fl_tensor_settings *settings, const char *role, fl_error *error);

/* Fills those of the node's tensors that have an initialiser, within the model's flat vector. */
void fl_node_apply_initialisers(const fl_graph *graph, const fl_node *node, uint64_t seed, float *weights);

#endif
