/* The built-in models. Among the million inputs of a ResNet's ReLUs, some fall on the other side of zero in
 * any draw, so its limit is the share that a few of them have in a gradient. */
#include "nn/self_test/notation.h"

/* clang-format off */
#define MODEL(word) .name = "model/" word, .model = (word)
#define DIGITS .input = {1, 28, 28}, .classes = 10
#define SIDES(shorter, longer) .input = {3, shorter, longer}, .classes = 3, \
    OPTIONS({"short_side", shorter}, {"long_side", longer}, {"pyramid", 64}, {"hidden", 96})

static const fl_test_case cases[] = {
    {MODEL("mnist_softmax"), DIGITS, SGD, TRAIN(64, 5, 0.05), PRODUCTS},
    {MODEL("mnist_mlp"), DIGITS, SGD, TRAIN(16, 5, 0.01), KINKED},
    {MODEL("lenet"), DIGITS, MOMENTUM, TRAIN(3, 4, 0.001), LIMITS(2e-4, 1e-1)},
    {MODEL("mnist_cnn"), DIGITS, SGD, TRAIN(2, 4, 0.002), LIMITS(2e-4, 1e-1)},
    {MODEL("linear"), VECTORS, .classes = 2, SGD, DECAY, TRAIN(64, 5, 0.1), PRODUCTS},
    {MODEL("mlp"), VECTORS, .classes = 3, SGD, TRAIN(16, 5, 0.05), KINKED},
    {MODEL("gru4rec"), .classes = 1009, ADAGRAD, TRAIN(16, 4, 0.05), .longest = 8, LIMITS(5e-5, 1e-2)},
    {MODEL("faster_rcnn_tiny"), SIDES(64, 96), MOMENTUM, TRAIN(2, 2, 0.0005), .regions = 8, LIMITS(2e-4, 2e-1)},
    {MODEL("faster_rcnn_r18_fpn"), SIDES(32, 64), MOMENTUM, TRAIN(1, 2, 0.0005), .regions = 6, .is_large = true, LIMITS(5e-3, 2e-1)},
    {MODEL("faster_rcnn_r50_fpn"), SIDES(32, 64), SGD, TRAIN(1, 2, 0.001), .regions = 6, .is_large = true, LIMITS(5e-3, 2e-1)},
};
/* clang-format on */

const fl_case_list fl_model_cases = {cases, FL_COUNT(cases)};
