/* Where RoIAlign samples a region. Its bilinear weights are a product of one for each axis. */
#ifndef FL_NN_CPU_ROI_H
#define FL_NN_CPU_ROI_H

#include "nn/detection/targets.h"

/* The two cells around each of a bin's points along one axis. */
enum { FL_ROI_TAPS = 2 * FL_ROI_SAMPLES };

typedef struct {
    int64_t cells[FL_ROI_TAPS];
    float weights[FL_ROI_TAPS]; /* they sum to 1, unless a point lies off the map */
    int count;                  /* no cell is listed twice */
} fl_roi_taps;

static inline void fl_roi_add_tap(fl_roi_taps *taps, int64_t cell, float weight) {
    int i = 0;
    while (i < taps->count && taps->cells[i] != cell)
        i++;
    taps->count += i == taps->count;
    taps->cells[i] = cell;
    taps->weights[i] += weight / FL_ROI_SAMPLES;
}

/* For one of the `bins` from `start` to `end`, on a map that has `length` cells along that axis. */
static inline fl_roi_taps fl_roi_bin(float start, float end, int64_t bin, int64_t bins, int64_t length) {
    const float size = (end - start > 1 ? end - start : 1) / (float)bins, last = (float)(length - 1);
    fl_roi_taps taps = {.count = 0};
    for (int i = 0; i < FL_ROI_SAMPLES; i++) {
        const float point = start + (float)bin * size + ((float)i + 0.5F) * size / FL_ROI_SAMPLES;
        if (!(point >= -1 && point <= (float)length))
            continue;
        if (point <= 0 || point >= last) {
            fl_roi_add_tap(&taps, point <= 0 ? 0 : length - 1, 1);
            continue;
        }
        const int64_t cell = (int64_t)point;
        fl_roi_add_tap(&taps, cell, 1 - (point - (float)cell));
        fl_roi_add_tap(&taps, cell + 1, point - (float)cell);
    }
    return taps;
}

#endif
