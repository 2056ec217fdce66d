/* Where a window lies, for kernels' bodies. */
#ifndef FL_NN_CUDA_KERNELS_WINDOWS_H
#define FL_NN_CUDA_KERNELS_WINDOWS_H

#include "nn/cuda/kernels/sides.h"
#include "nn/cuda/kernels/tools.h"

/* The cell of its first tap, which may be in the padding. */
FL_DEVICE int fl_window_start(fl_side side, int place) {
    return place * side.stride - side.before;
}

/* It covers the cells from the first of these to before the second. */
FL_DEVICE int fl_window_begin(fl_side side, int place) {
    return fl_most(fl_window_start(side, place), 0);
}

FL_DEVICE int fl_window_end(fl_side side, int place) {
    return fl_least(fl_window_start(side, place) + side.kernel, side.cells);
}

/* The places in which it covers a cell, from the last to the first. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FL_EACH_WINDOW_OVER(place, side, cell)                                                               \
    for (int place = fl_least(((cell) + side.before) / side.stride, side.places - 1);                        \
         place >= 0 && (cell)-fl_window_start(side, place) < side.kernel; place--)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
