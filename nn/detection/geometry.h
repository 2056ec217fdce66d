/* Overlaps of boxes, and a box as deltas from another. The operations are torchvision's, in its order. */
#ifndef FL_NN_DETECTION_GEOMETRY_H
#define FL_NN_DETECTION_GEOMETRY_H

#include "base/error.h"
#include "nn/detection/targets.h"

static inline float fl_box_area(fl_box box) {
    return (box.right - box.left) * (box.bottom - box.top);
}

/* The length that two intervals share. */
static inline float fl_overlap(float start, float end, float other_start, float other_end) {
    const float from = FL_MAX(start, other_start), to = FL_MIN(end, other_end);
    return FL_MAX(to, from) - from;
}

/* `areas` is the sum of both boxes'. It never falls as `shared` rises. */
static inline float fl_iou(float shared, float areas) {
    return shared / (areas - shared);
}

static inline float fl_box_iou(fl_box a, fl_box b) {
    return fl_iou(fl_overlap(a.left, a.right, b.left, b.right) * fl_overlap(a.top, a.bottom, b.top, b.bottom),
                  fl_box_area(a) + fl_box_area(b));
}

/* The object that overlaps the box most, the first of equals, and its IoU. NULL and 0 if none does. Crowds
 * are left out. */
const fl_object *fl_box_match(fl_box box, const fl_object *objects, int64_t count, float *iou);

/* What the deltas of a box's centre and of its size are multiplied by. */
typedef struct {
    float centre, size;
} fl_coding;

#define FL_ANCHOR_CODING ((fl_coding){1, 1})
#define FL_REGION_CODING ((fl_coding){10, 5})

void fl_box_encode(fl_box box, fl_box from, fl_coding coding, float deltas[FL_BOX_DELTAS]);
fl_box fl_box_decode(const float deltas[FL_BOX_DELTAS], fl_box from, fl_coding coding);

/* Cuts the box to the picture. False if a side is then shorter than `least`, or is not a number. */
bool fl_box_clip(fl_box *box, float width, float height, float least);

#endif
