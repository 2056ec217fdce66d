/* The arithmetic of DP-SGD (Abadi and others, 2016): gradients clipped one example at a time, and a step on
 * their noisy sum. Sampling, drawing the noise and accounting are the caller's. */
#ifndef FL_NN_PRIVATE_H
#define FL_NN_PRIVATE_H

#include "nn/network.h"

/* Refuses a graph in which one example can change another's gradient, saying why. */
fl_status fl_private_check(const fl_graph *graph, fl_error *error);

/* As fl_network_new, for a network that trains by the two calls below, and evaluates as any other. Only
 * the CPU can run one. */
fl_status fl_private_network_new(const fl_graph *graph, const fl_network_settings *settings,
                                 fl_network **network, fl_error *error);

/* Adds each example's gradient to the network's sum, scaled down to a Euclidean norm of at most `clip` over
 * all parameters together. A gradient whose norm is not finite adds nothing. An example's loss is what a
 * batch of it alone would have; a session is one example, however long. A step's batch may come in any number
 * of parts, or in none. Setting the weights clears the sum. */
fl_status fl_private_accumulate(fl_network *network, const fl_batch *batch, double clip, fl_error *error);

/* One optimiser step on (sum + noise) / expected_batch, which clears the sum. `noise` has a value for each of
 * the layout's. Every element of every parameter takes the step, an item table's unused rows too. Weight
 * decay, penalties, the transform and the optimiser's own clipping come after the noise. */
fl_status fl_private_step(fl_network *network, const float *noise, double expected_batch,
                          double learning_rate, fl_error *error);

#endif
