/* What a detector decides on the host, between its layers. The names in brackets are torchvision's. */
#ifndef FL_NN_DETECTION_SETTINGS_H
#define FL_NN_DETECTION_SETTINGS_H

#include "base/boxes.h"
#include "base/error.h"

enum {
    FL_MAX_LEVELS = 5,
    FL_MAX_ANCHOR_SIZES = 8,
    FL_MAX_ANCHOR_RATIOS = 5,
    FL_MAX_CELL_ANCHORS = FL_MAX_ANCHOR_SIZES * FL_MAX_ANCHOR_RATIOS,
    FL_MAX_PICTURE_SIDE = 4096,
    FL_MAX_PROPOSALS = 1 << 14
};

/* For one picture. */
typedef struct {
    int64_t candidates; /* the best anchors of each level, before suppression [rpn_pre_nms_top_n] */
    int64_t proposals;  /* the best of all levels, after it [rpn_post_nms_top_n] */
} fl_proposal_counts;

typedef struct {
    fl_framing framing;

    /* Each cell has an anchor of every ratio and size: a = ratio * size_count + size. A size is the root of
     * an area in pixels, and a ratio is height / width. */
    float sizes[FL_MAX_LEVELS][FL_MAX_ANCHOR_SIZES], ratios[FL_MAX_ANCHOR_RATIOS];
    int64_t size_count, ratio_count;

    fl_proposal_counts training, testing;
    int64_t anchor_samples; /* from each picture in a step [rpn_batch_size_per_image] */
    int64_t region_samples; /* likewise [box_batch_size_per_image] */
} fl_detector_settings;

fl_status fl_detector_check(const fl_detector_settings *settings, fl_error *error);

#endif
