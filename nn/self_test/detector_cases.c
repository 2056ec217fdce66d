/* Anchor scores, RoIAlign and the four losses, on detectors with three anchors in a cell and two classes. */
#include "nn/self_test/notation.h"

/* clang-format off */
#define SCENES .input = {3, 36, 44}
#define OBJECTNESS CONVOLUTION(3, 1, 1, 0)
#define DELTAS CONVOLUTION(12, 1, 1, 0)
#define ROI_ALIGN(side) KIND(ROI_ALIGN), .layer.window.kernel = (side)

/* The layers after `hidden`, which is the number of the last hidden one. */
#define PREDICTOR(hidden) {LINEAR(3)}, {LINEAR(12), FROM(hidden)}, {KIND(REGION_SCORES), FROM((hidden) + 1, (hidden) + 2)}

#define ONE_LEVEL SCENES, LAYERS({CONVOLUTION(7, 5, 4, 2)}, {OBJECTNESS}, {DELTAS, FROM(1)}, {KIND(ANCHOR_SCORES), FROM(2, 3)}, \
    {ROI_ALIGN(3), FROM(1)}, {LINEAR(17)}, PREDICTOR(6))

/* Levels 5, 4 and 3 share their heads, and the last has anchors and no regions. */
#define PYRAMID SCENES, LAYERS({CONVOLUTION(6, 3, 2, 1)}, {CONVOLUTION(6, 3, 2, 1)}, {CONVOLUTION(6, 3, 2, 1)}, \
    {KIND(UPSAMPLE_ADD), FROM(2, 3)}, {KIND(UPSAMPLE_ADD), FROM(1, 4)}, {POOL(1, 2, 0), FROM(3)}, \
    {OBJECTNESS, FROM(5)}, {DELTAS, FROM(5)}, \
    {OBJECTNESS, .layer.borrows = 7, FROM(4)}, {DELTAS, .layer.borrows = 8, FROM(4)}, \
    {OBJECTNESS, .layer.borrows = 7, FROM(3)}, {DELTAS, .layer.borrows = 8, FROM(3)}, \
    {OBJECTNESS, .layer.borrows = 7, FROM(6)}, {DELTAS, .layer.borrows = 8, FROM(6)}, \
    {KIND(ANCHOR_SCORES), FROM(7, 8, 9, 10, 11, 12, 13, 14)}, {ROI_ALIGN(7), FROM(5, 4, 3)}, {LINEAR(17)}, PREDICTOR(17))

#define NORMALISED SCENES, LAYERS({CONVOLUTION(8, 3, 2, 1), UNBIASED, FROZEN}, {BATCH_NORM, FROZEN}, {RELU}, {POOL(3, 2, 1)}, \
    {CONVOLUTION(8, 3, 1, 1), UNBIASED}, {BATCH_NORM}, {RELU}, {CONVOLUTION(8, 3, 1, 1)}, {GROUP_NORM(2)}, {RELU}, \
    {CONVOLUTION(8, 3, 1, 1)}, {RELU}, {OBJECTNESS}, {DELTAS, FROM(12)}, {KIND(ANCHOR_SCORES), FROM(13, 14)}, \
    {ROI_ALIGN(2), FROM(10)}, {LINEAR(17)}, {RELU}, PREDICTOR(18))

static const fl_test_case cases[] = {
    {"detector/one_level", ONE_LEVEL, SGD, TRAIN(2, 2, 0.01), .regions = 21, LIMITS(1e-4, 2e-2)},
    {"detector/one_region", ONE_LEVEL, SGD, TRAIN(1, 2, 0.01), .regions = 1, LIMITS(1e-4, 2e-2)},
    {"detector/many_regions", ONE_LEVEL, SGD, TRAIN(2, 1, 0.01), .regions = 600, LIMITS(1e-4, 2e-2)},
    {"detector/no_objects", ONE_LEVEL, MOMENTUM, TRAIN(2, 2, 0.01), .regions = 9, .no_objects = true, CONVOLVED},
    {"detector/pyramid", PYRAMID, SGD, TRAIN(2, 2, 0.002), .regions = 21, LIMITS(1e-4, 2e-2)},
    {"detector/varying", PYRAMID, MOMENTUM, DECAY, CLIP(1), TRAIN(3, 6, 0.002), .regions = 13, .varies = true, LIMITS(1e-4, 2e-2)},
    {"detector/normalised", NORMALISED, ADAM, TRAIN(2, 3, 0.002), .regions = 13, .varies = true, KINKED},
    {"detector/no_steps", NORMALISED, .batch = 2, .regions = 13, CONVOLVED},
};
/* clang-format on */

const fl_case_list fl_detector_cases = {cases, FL_COUNT(cases)};
