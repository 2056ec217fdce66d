/* Shorthand for the tables of cases. Each macro gives initialisers of an fl_test_layer or fl_test_case. */
#ifndef FL_NN_SELF_TEST_NOTATION_H
#define FL_NN_SELF_TEST_NOTATION_H

#include "nn/self_test/case.h"

/* clang-format off */
#define LAYERS(...) .layers = (const fl_test_layer[]){__VA_ARGS__, {.layer.kind = FL_LAYER_INPUT}}
#define OPTIONS(...) .options = (const fl_model_option[]){__VA_ARGS__, {NULL, 0}}
#define FROM(...) .from = {__VA_ARGS__}
#define FROZEN .freezing = FL_FREEZE_ALL
#define UNBIASED .layer.unbiased = true

#define KIND(name) .layer.kind = FL_LAYER_##name
#define CONVOLUTION(count, kernel, stride, padding) KIND(CONVOLUTION), .layer.outputs = (count), .layer.window = {kernel, stride, padding}
#define POOL(kernel, stride, padding) KIND(MAX_POOL), .layer.window = {kernel, stride, padding}
#define LINEAR(count) KIND(LINEAR), .layer.outputs = (count)
#define DROPOUT(part) KIND(DROPOUT), .layer.fraction = (part)
#define GROUP_NORM(count) KIND(GROUP_NORM), .layer.groups = (count)
#define BATCH_NORM KIND(BATCH_NORM)
#define RELU KIND(RELU)

#define VECTORS .input = {37, 1, 1}
#define PICTURES .input = {3, 11, 14}
#define DENSE VECTORS, LAYERS({LINEAR(29)}, {LINEAR(7)})
#define STEM {CONVOLUTION(6, 3, 1, 1)}

/* A large epsilon keeps the adaptive rules from magnifying the rounding of a gradient near zero, and shows
 * whether it is added in the right place. */
#define SGD .optimizer.name = "sgd"
#define MOMENTUM SGD, .optimizer.momentum = 0.8
#define ADAGRAD .optimizer.name = "adagrad", .optimizer.epsilon = 1e-2
#define ADAM .optimizer.name = "adam", .optimizer.beta1 = 0.8, .optimizer.beta2 = 0.95, .optimizer.epsilon = 1e-2
#define DECAY .optimizer.weight_decay = 0.05
#define CLIP(norm) .optimizer.clip = (norm)
#define PULL .optimizer.transform.pull = 0.3
#define OFFSETS .optimizer.transform.offsets = true

#define TRAIN(size, count, first_rate) .batch = (size), .steps = (count), .rate = (first_rate)

/* The limits in float32 and in TF32. A convolution may be Winograd's or by Fourier transform, which round
 * more. In TF32 some inputs of a ReLU or a pool fall on the other side of its kink, with all their gradient. */
#define LIMITS(exact, tf32) .limit = (exact), .tf32_limit = (tf32)
#define PRODUCTS LIMITS(2e-5, 5e-3)
#define CONVOLVED LIMITS(1e-4, 1e-2)
#define KINKED LIMITS(1e-4, 1e-1)
/* clang-format on */

#endif
