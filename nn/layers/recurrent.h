/* One layer of torch.nn.GRU, LSTM or RNN, from a zero state. With a = W_ih x + b_ih and b = W_hh h + b_hh,
 * each cut into gates, and s = a + b:
 *
 *   GRU   as in nn/layers/gru.h
 *   LSTM  next c = sigmoid(s_forget + forget_bias) * c + sigmoid(s_input) * tanh(s_cell)
 *         next h = sigmoid(s_output) * tanh(next c)
 *   RNN   next h = tanh(s)
 *
 * Its tensors are weight_ih, weight_hh, bias_ih and, unless it has `one_bias`, bias_hh.
 *
 * Over sessions each row is a step, and gives its state. In any other graph a row holds a whole sequence: an
 * input of channels x height x width is `height` steps, whose x is channels x width. The output is the states
 * as 1 x height x outputs, which the next level can read; or with `last_step` a vector, the last of them. */
#ifndef FL_NN_LAYERS_RECURRENT_H
#define FL_NN_LAYERS_RECURRENT_H

#include "nn/layer.h"
#include "nn/layers/gru.h"

/* The order of the gates among a tensor's rows. */
enum { FL_LSTM_INPUT, FL_LSTM_FORGET, FL_LSTM_CELL, FL_LSTM_OUTPUT, FL_LSTM_GATES };

static inline int64_t fl_recurrent_gates(fl_layer_kind kind) {
    return kind == FL_LAYER_LSTM ? FL_LSTM_GATES : kind == FL_LAYER_GRU ? FL_GATES : 1;
}

#endif
