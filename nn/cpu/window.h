/* Where a window of a convolution or a pooling lies in its input. */
#ifndef FL_NN_CPU_WINDOW_H
#define FL_NN_CPU_WINDOW_H

#include "nn/cpu/team.h"
#include "nn/graph.h"

/* The cell of the window's first tap, which may be in the padding. */
static inline int64_t fl_travel_start(fl_travel travel, int64_t place) {
    return place * travel.stride - travel.before;
}

/* The cells of a side that the window covers in this place. */
static inline fl_range fl_travel_cells(fl_travel travel, int64_t place, int64_t side) {
    const int64_t start = fl_travel_start(travel, place);
    return (fl_range){FL_MAX(start, 0), FL_MIN(start + travel.kernel, side)};
}

static inline int64_t fl_travel_count(fl_travel travel, int64_t place, int64_t side, bool counts_padding) {
    const int64_t start = fl_travel_start(travel, place);
    const fl_range cells = fl_travel_cells(travel, place, side);
    return counts_padding ? FL_MIN(travel.kernel, side + travel.after - start) : cells.end - cells.begin;
}

/* What the sum of the window at (y, x) is divided by for its average. */
static inline int64_t fl_slide_divisor(const fl_slide *slide, fl_shape input, int64_t y, int64_t x) {
    return fl_travel_count(slide->down, y, input.height, slide->counts_padding) *
           fl_travel_count(slide->across, x, input.width, slide->counts_padding);
}

#endif
