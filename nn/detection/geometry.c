#include "nn/detection/geometry.h"

#include <math.h>
#include <stddef.h>

/* log(1000 / 16): decoding enlarges a side by no more than this. */
#define MAX_GROWTH 4.135166556742356F

const fl_object *fl_box_match(fl_box box, const fl_object *objects, int64_t count, float *iou) {
    const fl_object *match = NULL;
    float best = 0;
    for (int64_t i = 0; i < count; i++) {
        const float overlap = fl_box_iou(objects[i].box, box);
        if (overlap > best && objects[i].kind != FL_OBJECT_CROWD) {
            best = overlap;
            match = &objects[i];
        }
    }
    *iou = best;
    return match;
}

typedef struct {
    float centre, size;
} span;

static span span_of(float start, float end) {
    return (span){start + 0.5F * (end - start), end - start};
}

void fl_box_encode(fl_box box, fl_box from, fl_coding coding, float deltas[FL_BOX_DELTAS]) {
    const span wanted[] = {span_of(box.left, box.right), span_of(box.top, box.bottom)};
    const span given[] = {span_of(from.left, from.right), span_of(from.top, from.bottom)};
    for (int axis = 0; axis < 2; axis++) {
        deltas[axis] = coding.centre * (wanted[axis].centre - given[axis].centre) / given[axis].size;
        deltas[2 + axis] = coding.size * logf(wanted[axis].size / given[axis].size);
    }
}

static span move(span given, float shift, float growth) {
    return (span){shift * given.size + given.centre,
                  expf(growth > MAX_GROWTH ? MAX_GROWTH : growth) * given.size};
}

fl_box fl_box_decode(const float deltas[FL_BOX_DELTAS], fl_box from, fl_coding coding) {
    const span x = move(span_of(from.left, from.right), deltas[0] / coding.centre, deltas[2] / coding.size);
    const span y = move(span_of(from.top, from.bottom), deltas[1] / coding.centre, deltas[3] / coding.size);
    return (fl_box){x.centre - 0.5F * x.size, y.centre - 0.5F * y.size, x.centre + 0.5F * x.size,
                    y.centre + 0.5F * y.size};
}

/* NaN stays NaN. */
static float clamp(float value, float most) {
    const float raised = value < 0 ? 0 : value;
    return raised > most ? most : raised;
}

bool fl_box_clip(fl_box *box, float width, float height, float least) {
    *box = (fl_box){clamp(box->left, width), clamp(box->top, height), clamp(box->right, width),
                    clamp(box->bottom, height)};
    return box->right - box->left >= least && box->bottom - box->top >= least;
}
