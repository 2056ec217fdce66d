/* What the detectors share: their options, and all that follows the body of the backbone. */
#ifndef FL_NN_MODELS_FASTER_RCNN_H
#define FL_NN_MODELS_FASTER_RCNN_H

#include "nn/models/models.h"

/* A detector's own options follow these. */
enum {
    FL_RCNN_SHORT_SIDE,
    FL_RCNN_LONG_SIDE,
    FL_RCNN_ANCHOR_SIZE,
    FL_RCNN_ANCHOR_SCALES,
    FL_RCNN_ANCHOR_SAMPLES,
    FL_RCNN_CANDIDATES,
    FL_RCNN_PROPOSALS,
    FL_RCNN_TEST_CANDIDATES,
    FL_RCNN_TEST_PROPOSALS,
    FL_RCNN_REGION_SAMPLES,
    FL_RCNN_PYRAMID,
    FL_RCNN_ROI_SIDE,
    FL_RCNN_HIDDEN,
    FL_RCNN_OPTION_COUNT
};

/* The first rows of a detector's options, with the tiny model's defaults or else torchvision's. */
#define FL_RCNN_OPTIONS(tiny)                                                                                \
    [FL_RCNN_SHORT_SIDE] = {"short_side", FL_RANGE_SIZE, (tiny) ? 240 : 800, 2048},                          \
    [FL_RCNN_LONG_SIDE] = {"long_side", FL_RANGE_SIZE, (tiny) ? 320 : 1333, 2048},                           \
    [FL_RCNN_ANCHOR_SIZE] = {"anchor_size", FL_RANGE_SIZE, (tiny) ? 24 : 32, 1024},                          \
    [FL_RCNN_ANCHOR_SCALES] = {"anchor_scales", FL_RANGE_SIZE, (tiny) ? 2 : 1, FL_MAX_ANCHOR_SIZES},         \
    [FL_RCNN_ANCHOR_SAMPLES] = {"anchor_samples", FL_RANGE_SIZE, 256, FL_MAX_PROPOSALS},                     \
    [FL_RCNN_CANDIDATES] = {"candidates", FL_RANGE_SIZE, (tiny) ? 300 : 2000, FL_MAX_PROPOSALS},             \
    [FL_RCNN_PROPOSALS] = {"proposals", FL_RANGE_SIZE, (tiny) ? 200 : 2000, FL_MAX_PROPOSALS},               \
    [FL_RCNN_TEST_CANDIDATES] = {"test_candidates", FL_RANGE_SIZE, (tiny) ? 300 : 1000, FL_MAX_PROPOSALS},   \
    [FL_RCNN_TEST_PROPOSALS] = {"test_proposals", FL_RANGE_SIZE, (tiny) ? 100 : 1000, FL_MAX_PROPOSALS},     \
    [FL_RCNN_REGION_SAMPLES] = {"region_samples", FL_RANGE_SIZE, (tiny) ? 64 : 512, FL_MAX_PROPOSALS},       \
    [FL_RCNN_PYRAMID] = {"pyramid", FL_RANGE_SIZE, (tiny) ? 64 : 256, 1024},                                 \
    [FL_RCNN_ROI_SIDE] = {"roi_side", FL_RANGE_SIZE, (tiny) ? 5 : 7, 32},                                    \
    [FL_RCNN_HIDDEN] = {"hidden", FL_RANGE_SIZE, (tiny) ? 256 : 1024, 16384}

/* The outputs of a body's stages, from the finest to the one of stride 32. */
typedef struct {
    size_t nodes[FL_MAX_LEVELS - 1], count;
    size_t pooled; /* how many of them, from the finest, the RoIAlign reads the pyramid's levels of */
} fl_rcnn_stages;

fl_detector_settings fl_rcnn_settings(const fl_model_value *values);

/* Adds the feature pyramid, the proposal network and the box head. */
fl_status fl_rcnn_add_heads(fl_graph *graph, const fl_rcnn_stages *stages, const fl_model_value *values,
                            int64_t classes, fl_error *error);

#endif
