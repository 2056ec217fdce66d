#include "nn/cpu/view.h"

#include <string.h>

static void move_run(float *restrict to, int64_t to_step, const float *restrict from, int64_t from_step,
                     int64_t count, bool adds) {
    if (to_step != 1 || from_step != 1)
        for (int64_t i = 0; i < count; i++)
            to[i * to_step] = adds ? to[i * to_step] + from[i * from_step] : from[i * from_step];
    else if (adds)
        for (int64_t i = 0; i < count; i++)
            to[i] += from[i];
    else
        memcpy(to, from, fl_float_bytes(count));
}

void fl_view_move(fl_view to, fl_view from, int64_t rows, fl_shape box, bool adds) {
    const bool by_channels = box.channels > 1 && (box.width == 1 || to.steps[FL_AXIS_CHANNELS] == 1);
    const fl_axis inner = by_channels ? FL_AXIS_CHANNELS : FL_AXIS_WIDTH;
    const fl_axis outer = by_channels ? FL_AXIS_WIDTH : FL_AXIS_CHANNELS;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t y = 0; y < box.height; y++)
            for (int64_t i = 0; i < fl_shape_side(box, outer); i++)
                move_run(fl_view_at(fl_view_row(to, row), 0, y, 0) + i * to.steps[outer], to.steps[inner],
                         fl_view_at(fl_view_row(from, row), 0, y, 0) + i * from.steps[outer],
                         from.steps[inner], fl_shape_side(box, inner), adds);
}
