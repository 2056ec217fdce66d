/* One layer of torch.nn.GRU, which is also cuDNN's. With a = W_ih x + b_ih and b = W_hh h + b_hh, each cut
 * into three gates:
 *
 *   reset = sigmoid(a_reset + b_reset)        update = sigmoid(a_update + b_update)
 *   new = tanh(a_new + reset * b_new)         next h = new + update * (h - new)
 */
#ifndef FL_NN_LAYERS_GRU_H
#define FL_NN_LAYERS_GRU_H

/* The order of the gates among a tensor's rows. */
enum { FL_GATE_RESET, FL_GATE_UPDATE, FL_GATE_NEW, FL_GATES };

/* The order of the two weights, and of the two biases that follow them. */
enum { FL_FROM_INPUT, FL_FROM_STATE, FL_GRU_SOURCES };

#endif
