/* The layers, losses and rules that described models use, on images, sessions and tables. A layer under test
 * follows one with weights, so that the gradient of its input shows. */
#include "nn/self_test/notation.h"

/* clang-format off */
#define ON_VECTORS(...) VECTORS, LAYERS({LINEAR(29)}, __VA_ARGS__, {LINEAR(7)}), SGD, TRAIN(13, 2, 0.05)
#define ON_PICTURES(...) PICTURES, LAYERS(STEM, __VA_ARGS__, {LINEAR(5)}), SGD, TRAIN(3, 2, 0.002)
#define ON_ROWS(...) .input = {2, 7, 9}, LAYERS(__VA_ARGS__, {LINEAR(5)}), MOMENTUM, TRAIN(5, 3, 0.1), .varies = true, LIMITS(5e-5, 1e-2)
#define ON_WORDS(...) LAYERS({KIND(EMBEDDING), .layer.items = 53, .layer.outputs = 9}, __VA_ARGS__, {KIND(SCORES), .layer.outputs = 53}), LIMITS(5e-5, 1e-2)
#define TABLE(features, ids) .input = {features, 1, 1}, .id_columns = (ids), .items = 211

#define AVERAGE(kernel, stride, padding) KIND(AVERAGE_POOL), .layer.window = {kernel, stride, padding}
#define ACROSS(kernel, stride, padding) .layer.across = {kernel, stride, padding}
#define FIT(name) .layer.fit = FL_FIT_##name
#define SLOPED(name, value) KIND(name), .layer.slope = (value)
#define LRN(...) KIND(LRN), .layer.lrn = {__VA_ARGS__}
#define CELLS(name, count) KIND(name), .layer.outputs = (count)
#define LAST .layer.last_step = true
#define ONE_BIAS .layer.one_bias = true
#define EMBEDDING(count) KIND(EMBEDDING), .layer.outputs = (count), FROM(FL_FROM_THE_INPUT)
#define COMBINE(how) KIND(ELEMENTWISE), .layer.combination = FL_COMBINE_##how
#define CONCAT(along) KIND(CONCAT), .layer.axis = FL_AXIS_##along
#define SLICE(along, start, count) KIND(SLICE), .layer.axis = FL_AXIS_##along, .layer.first = (start), .layer.outputs = (count)
#define RESHAPE(...) KIND(RESHAPE), .layer.shape = {__VA_ARGS__}
#define REDUCE(how, mask) KIND(REDUCTION), .layer.combination = FL_COMBINE_##how, .layer.axes = (mask)
#define LOSS(name) .objective.loss = FL_##name
#define RULE(title) .optimizer.name = (title), .optimizer.rho = 0.9, .optimizer.epsilon = 1e-2

static const fl_test_case cases[] = {
    {"linear/unbiased", VECTORS, LAYERS({LINEAR(29), UNBIASED}, {LINEAR(7), UNBIASED}), SGD, TRAIN(13, 2, 0.1), PRODUCTS},
    {"pointwise/leaky_relu", ON_VECTORS({SLOPED(LEAKY_RELU, 0.2)}), KINKED},
    {"pointwise/elu", ON_VECTORS({SLOPED(ELU, 0.7)}), KINKED},
    {"pointwise/prelu", ON_VECTORS({KIND(PRELU)}), KINKED},
    {"pointwise/smooth", ON_VECTORS({KIND(SIGMOID)}, {SLOPED(SCALE, -3)}, {KIND(TANH)}), PRODUCTS},
    {"pointwise/pictures", ON_PICTURES({KIND(PRELU)}, {SLOPED(ELU, 1)}, {KIND(PRELU), .layer.shared = true}, {KIND(SIGMOID)}), KINKED},
    {"pointwise/first", PICTURES, LAYERS({KIND(PRELU)}, {SLOPED(SCALE, 0.5)}, {LINEAR(5)}), SGD, TRAIN(3, 2, 0.002), KINKED},

    {"convolution/groups", ON_PICTURES({CONVOLUTION(10, 3, 2, 1), .layer.groups = 2}), CONVOLVED},
    {"convolution/depthwise", ON_PICTURES({CONVOLUTION(6, 3, 1, 1), .layer.groups = 6, UNBIASED}), CONVOLVED},
    {"convolution/wide_groups", .input = {3, 21, 23}, LAYERS({CONVOLUTION(24, 1, 1, 0)}, {CONVOLUTION(24, 3, 1, 1), .layer.groups = 3}, {KIND(ADD), FROM(1, 2)}, {AVERAGE(4, 4, 0)}, {LINEAR(5)}), SGD, TRAIN(3, 2, 0.005), CONVOLVED},
    {"convolution/same", ON_PICTURES({CONVOLUTION(7, 4, 1, 0), FIT(SAME)}, {CONVOLUTION(19, 3, 2, 0), FIT(SAME)}), CONVOLVED},
    {"convolution/oblong", PICTURES, LAYERS({CONVOLUTION(6, 1, 1, 0), ACROSS(5, 2, 2)}, {CONVOLUTION(7, 4, 3, 1), ACROSS(2, 1, 0)}, {LINEAR(5)}), SGD, TRAIN(3, 2, 0.005), CONVOLVED},

    {"pool/without_relu", PICTURES, LAYERS({CONVOLUTION(9, 2, 1, 1)}, {POOL(2, 2, 0)}, {CONVOLUTION(11, 5, 1, 2)}, {POOL(2, 2, 0)}, {LINEAR(5)}), SGD, TRAIN(3, 2, 0.005), KINKED},
    {"pool/before_relu", ON_PICTURES({POOL(2, 2, 0)}, {RELU}), KINKED},
    {"pool/rounding_up", ON_PICTURES({POOL(3, 2, 0), FIT(CEIL)}, {POOL(2, 2, 0), FIT(CEIL)}), KINKED},
    {"pool/same", ON_PICTURES({POOL(4, 2, 0), FIT(SAME)}, {AVERAGE(3, 2, 0), FIT(SAME)}), KINKED},
    {"pool/oblong", ON_PICTURES({POOL(1, 1, 0), ACROSS(3, 2, 1)}, {AVERAGE(3, 2, 1), ACROSS(2, 1, 0)}), KINKED},
    {"pool/average", ON_PICTURES({AVERAGE(3, 1, 1)}, {AVERAGE(2, 2, 0)}), CONVOLVED},
    {"pool/average_rounding_up", ON_PICTURES({AVERAGE(3, 2, 1), FIT(CEIL)}, {AVERAGE(3, 2, 0), FIT(CEIL)}), CONVOLVED},
    {"pool/global", PICTURES, LAYERS(STEM, {KIND(MAX_POOL), FIT(GLOBAL)}, {KIND(AVERAGE_POOL), FIT(GLOBAL), FROM(1)}, {CONCAT(CHANNELS), FROM(2, 3)}, {LINEAR(5)}), SGD, TRAIN(3, 2, 0.02), KINKED},

    {"lrn/across", ON_PICTURES({CONVOLUTION(32, 1, 1, 0)}, {LRN(5, 0.8, 0.75, 1, false)}), CONVOLVED},
    {"lrn/within", ON_PICTURES({LRN(3, 0.8, 0.75, 1, true)}), CONVOLVED},
    {"lrn/wide", ON_PICTURES({LRN(35, 2, 0.5, 2, false)}, {LRN(13, 2, 1.25, 0.5, true)}), CONVOLVED},
    {"batch_norm/frozen_settings", ON_PICTURES({BATCH_NORM, .layer.epsilon = 0.3, FROZEN}, {GROUP_NORM(2), .layer.epsilon = 0.5}, {BATCH_NORM, .layer.epsilon = 0.2, .freezing = FL_FREEZE_STATISTICS}), CONVOLVED},
    {"batch_norm/settings", ON_VECTORS({BATCH_NORM, .layer.epsilon = 0.1, .layer.momentum = 0.4}, {KIND(TANH)}), CONVOLVED},

    {"branch/concat_vectors", ON_VECTORS({LINEAR(5)}, {CONCAT(CHANNELS), FROM(2, FL_FROM_THE_INPUT, 1, 2)}), PRODUCTS},
    {"branch/concat_pictures", ON_PICTURES({CONVOLUTION(13, 1, 1, 0)}, {CONCAT(CHANNELS), FROM(1, 2)}, {SLICE(HEIGHT, 2, 3)}, {CONCAT(HEIGHT), FROM(4, 3)}, {SLICE(WIDTH, 9, 5)}, {CONCAT(WIDTH), FROM(5, 6)}, {SLICE(CHANNELS, 4, 3)}), CONVOLVED},
    {"branch/sum", ON_VECTORS({LINEAR(29)}, {COMBINE(SUM), FROM(1, 2, 1)}), PRODUCTS},
    {"branch/product", ON_PICTURES({CONVOLUTION(6, 1, 1, 0)}, {KIND(TANH)}, {COMBINE(PRODUCT), FROM(3, 1, 3)}), CONVOLVED},
    {"branch/max", ON_VECTORS({LINEAR(29)}, {COMBINE(MAX), FROM(1, 2, 1)}), KINKED},
    {"branch/reshape", ON_PICTURES({RESHAPE(7, 6, -1)}, {CONVOLUTION(4, 3, 1, 0)}, {RESHAPE(-1, 1, 1)}), CONVOLVED},
    {"branch/reduce", ON_PICTURES({REDUCE(SUM, 1)}, {REDUCE(MEAN, 2)}), CONVOLVED},
    {"branch/reduce_many", .input = {3, 29, 31}, LAYERS(STEM, {REDUCE(MAX, 7)}, {REDUCE(MAX, 6), FROM(1)}, {REDUCE(MEAN, 3), FROM(1)}, {RESHAPE(-1, 1, 1)}, {CONCAT(CHANNELS), FROM(2, 3, 5)}, {LINEAR(5)}), SGD, TRAIN(3, 2, 0.02), KINKED},
    /* With borrowed weights a GPU reuses memory within a step, so each layer must keep what it reads going back. */
    {"branch/reused_memory", ON_PICTURES({CONVOLUTION(6, 3, 1, 1)}, {KIND(PRELU)}, {CONVOLUTION(6, 3, 1, 1), .layer.borrows = 2}, {LRN(3, 0.8, 0.75, 1, false)}, {KIND(TANH)}, {COMBINE(PRODUCT), FROM(6, 2)}, {POOL(3, 2, 0), FIT(CEIL)}, {CONVOLUTION(6, 2, 1, 0), .layer.groups = 2}, {CELLS(LSTM, 24)}, {CELLS(GRU, 24)}, {CELLS(RNN, 24)}, {REDUCE(SQUARE_SUM, 2)}), KINKED},
    {"branch/reduce_sizes", ON_PICTURES({REDUCE(MAX, 4)}, {REDUCE(ABSOLUTE_SUM, 1)}, {SLOPED(SCALE, 0.1)}, {REDUCE(SQUARE_SUM, 7)}, {SLOPED(SCALE, 0.1)}), KINKED},

    {"rows/lstm", ON_ROWS({CELLS(LSTM, 21), LAST})},
    {"rows/one_bias", ON_ROWS({CELLS(LSTM, 32), ONE_BIAS, .layer.forget_bias = 1}, {CELLS(GRU, 11), ONE_BIAS}, {CELLS(RNN, 9), ONE_BIAS, LAST})},
    {"rows/wide", .input = {1, 28, 28}, LAYERS({CELLS(LSTM, 136), LAST}, {LINEAR(10)}), ADAM, TRAIN(5, 3, 0.01), LIMITS(5e-5, 1e-2)},
    {"rows/stacked", ON_ROWS({CELLS(LSTM, 21)}, {DROPOUT(0.3)}, {CELLS(LSTM, 13), LAST})},
    {"rows/every_step", ON_ROWS({CELLS(RNN, 21)}, {CELLS(GRU, 17)})},
    {"rows/after_convolution", ON_ROWS({CONVOLUTION(3, 3, 1, 0)}, {CELLS(GRU, 19), LAST}, {CELLS(LSTM, 19), FROM(1)}, {REDUCE(MEAN, 2)}, {RESHAPE(-1, 1, 1)}, {KIND(ADD), FROM(2, 5)})},

    {"words/lstm", ON_WORDS({CELLS(LSTM, 21)}), SGD, TRAIN(7, 3, 0.5), .longest = 9, .unknowns = true},
    {"words/reshaped", ON_WORDS({RESHAPE(3, 1, 3)}, {CELLS(LSTM, 12)}, {RESHAPE(2, 3, 2)}, {CELLS(GRU, 12)}, {RESHAPE(3, 2, 2)}), SGD, TRAIN(7, 2, 0.5), .longest = 5},
    {"words/rnn", ON_WORDS({CELLS(RNN, 21)}, {CELLS(GRU, 7), ONE_BIAS}), SGD, TRAIN(7, 3, 0.5), .longest = 9, .varies = true},
    {"words/summed", ON_WORDS({CELLS(LSTM, 20), ONE_BIAS}, {DROPOUT(0.2)}, {CELLS(LSTM, 20), ONE_BIAS, .layer.forget_bias = 1}), SGD, .optimizer.clip_value = 0.05, TRAIN(5, 4, 0.2), .longest = 6, .even = true, .objective.sums_steps = true},
    {"words/branches", ON_WORDS({CELLS(LSTM, 9)}, {CELLS(GRU, 9), FROM(1)}, {LINEAR(9), UNBIASED, FROM(1)}, {COMBINE(SUM), FROM(2, 3, 4)}, {BATCH_NORM}, {KIND(TANH)}, {CONCAT(CHANNELS), FROM(1, 7)}), SGD, TRAIN(7, 2, 0.2), .longest = 9},

    {"table/floats", TABLE(13, 0), LAYERS({LINEAR(9)}, {LINEAR(3)}), SGD, TRAIN(13, 2, 0.1), PRODUCTS},
    {"table/ids", TABLE(0, 5), LAYERS({EMBEDDING(3)}, {LINEAR(3)}), MOMENTUM, DECAY, TRAIN(13, 4, 0.1), .unknowns = true, PRODUCTS},
    {"table/offset", TABLE(0, 5), LAYERS({EMBEDDING(3)}, {EMBEDDING(8)}, {EMBEDDING(4)}, {CONCAT(CHANNELS), FROM(1, 2, 3)}, {LINEAR(3)}), MOMENTUM, DECAY, OFFSETS, TRAIN(13, 8, 0.1), .unknowns = true, PRODUCTS},
    {"table/three_embeddings", TABLE(0, 7), LAYERS({EMBEDDING(8), .layer.weight.penalty.l2 = 0.1}, {EMBEDDING(3), FROZEN}, {EMBEDDING(1)}, {EMBEDDING(5)}, {CONCAT(CHANNELS), FROM(1, 2, 3, 4)}, {LINEAR(3)}), ADAM, CLIP(0.3), TRAIN(41, 5, 0.02), .unknowns = true, PRODUCTS},
    {"table/wide_and_deep", TABLE(13, 5), LAYERS({EMBEDDING(17)}, {CONCAT(CHANNELS), FROM(FL_FROM_THE_INPUT, 1)}, {LINEAR(9), UNBIASED}, {BATCH_NORM}, {LINEAR(1)}, {EMBEDDING(1)}, {REDUCE(SUM, 1)}, {KIND(ADD), FROM(5, 7)}), LOSS(SIGMOID_CROSS_ENTROPY), ADAGRAD, CLIP(0.3), TRAIN(13, 4, 0.02), .varies = true, CONVOLVED},

    {"loss/top_k", DENSE, .objective.top_k = 3, SGD, TRAIN(13, 2, 0.1), PRODUCTS},
    {"loss/top_k_ties", DENSE, .objective.top_k = 3, .batch = 13, .ties = true, PRODUCTS},
    {"loss/sigmoid", DENSE, LOSS(SIGMOID_CROSS_ENTROPY), SGD, TRAIN(13, 4, 0.3), PRODUCTS},
    {"loss/many_targets", VECTORS, LAYERS({LINEAR(9)}, {LINEAR(601)}), LOSS(SIGMOID_CROSS_ENTROPY), SGD, TRAIN(13, 2, 3), PRODUCTS},
    {"loss/squared", DENSE, LOSS(MEAN_SQUARED_ERROR), SGD, TRAIN(13, 4, 0.1), PRODUCTS},
    {"loss/regression", VECTORS, LAYERS({LINEAR(9)}, {LINEAR(1)}), LOSS(MEAN_SQUARED_ERROR), SGD, TRAIN(13, 4, 0.02), .varies = true, PRODUCTS},
    {"loss/pictures", .input = {3, 5, 4}, LAYERS(STEM, {CONVOLUTION(3, 3, 1, 0)}), LOSS(MEAN_SQUARED_ERROR), SGD, TRAIN(3, 2, 0.05), CONVOLVED},

    {"optimizer/nesterov", DENSE, RULE("nesterov"), .optimizer.momentum = 0.8, DECAY, TRAIN(13, 8, 0.02), PRODUCTS},
    {"optimizer/adadelta", DENSE, RULE("adadelta"), DECAY, TRAIN(13, 8, 0.1), PRODUCTS},
    {"optimizer/rmsprop", DENSE, RULE("rmsprop"), DECAY, TRAIN(13, 8, 0.005), PRODUCTS},
    {"optimizer/rmsprop_momentum", DENSE, RULE("rmsprop"), .optimizer.momentum = 0.8, TRAIN(13, 8, 0.002), PRODUCTS},
    {"optimizer/accumulator", DENSE, ADAGRAD, .optimizer.accumulator = 0.1, TRAIN(13, 8, 0.02), PRODUCTS},
    {"optimizer/by_value", DENSE, SGD, .optimizer.clip_value = 0.03, TRAIN(13, 4, 0.1), LIMITS(2e-5, 2e-2)},
    {"optimizer/both_clips", DENSE, SGD, DECAY, CLIP(0.5), .optimizer.clip_value = 0.02, TRAIN(13, 4, 0.1), LIMITS(2e-5, 2e-2)},
    {"optimizer/penalties", VECTORS, LAYERS({LINEAR(29), .layer.weight.penalty = {0.02, 0}, .layer.bias.penalty = {0, 0.3}}, {LINEAR(7), .layer.weight = {.penalty = {0, 0.1}, .rate = 2}}), SGD, TRAIN(13, 2, 0.05), KINKED},
};
/* clang-format on */

const fl_case_list fl_layer_cases = {cases, FL_COUNT(cases)};
