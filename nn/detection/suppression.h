/* Greedy non-maximum suppression. Boxes are offered from the best down, so the caller can stop when it has
 * enough, and need not decode the rest. */
#ifndef FL_NN_DETECTION_SUPPRESSION_H
#define FL_NN_DETECTION_SUPPRESSION_H

#include "base/boxes.h"

/* The boxes kept so far, by columns. */
typedef struct {
    float *left, *top, *right, *bottom, *area;
    int64_t count;
} fl_survivors;

enum { FL_SURVIVOR_FLOATS = 5 };

/* None yet. `room` has FL_SURVIVOR_FLOATS values for each of the `capacity` boxes that may be kept. */
fl_survivors fl_survivors_in(float *room, int64_t capacity);

/* Keeps the box, unless its IoU with one already kept is above `threshold`. */
bool fl_survivors_admit(fl_survivors *survivors, fl_box box, float threshold);

#endif
