/* Which anchors stand for objects, as torchvision's Matcher decides with low-quality matches: those with an
 * IoU of at least 0.7, and each object's best ones. Those below 0.3 with every object are the background. */
#ifndef FL_NN_DETECTION_MATCHING_H
#define FL_NN_DETECTION_MATCHING_H

#include "nn/detection/anchors.h"

typedef enum { FL_ANCHOR_BACKGROUND, FL_ANCHOR_IGNORED, FL_ANCHOR_OBJECT } fl_anchor_mark;

/* Both arrays have room for every anchor. */
typedef struct {
    uint8_t *marks;    /* by anchor: an fl_anchor_mark */
    uint32_t *objects; /* the anchors marked as objects */
    int64_t object_count, background_count;
} fl_anchor_matches;

/* Visits only the anchors near each object. One that touches no anchor has no best one. */
void fl_anchors_match(const fl_anchors *anchors, const fl_scene *scene, fl_anchor_matches *matches);

#endif
