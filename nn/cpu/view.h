/* Rows of values in any order, for the operations that serve both of an activation's. */
#ifndef FL_NN_CPU_VIEW_H
#define FL_NN_CPU_VIEW_H

#include "nn/cpu/activation.h"

typedef struct {
    float *values;
    int64_t row_step, steps[FL_AXES];
} fl_view;

/* In PyTorch's order, with no padding. */
static inline fl_view fl_view_packed(float *values, fl_shape shape) {
    return (fl_view){values, fl_shape_size(shape), {shape.height * shape.width, shape.width, 1}};
}

/* `buffer` is the activation's values or its gradient. */
static inline fl_view fl_view_of(const fl_activation *activation, float *buffer) {
    const int64_t pixel = FL_MAX(activation->pitch, 1);
    return (fl_view){buffer,
                     activation->stride,
                     {fl_activation_at(activation, 1, 0), activation->shape.width * pixel, pixel}};
}

static inline fl_view fl_view_row(fl_view view, int64_t row) {
    view.values += row * view.row_step;
    return view;
}

static inline float *fl_view_at(fl_view view, int64_t channel, int64_t y, int64_t x) {
    return view.values + channel * view.steps[FL_AXIS_CHANNELS] + y * view.steps[FL_AXIS_HEIGHT] +
           x * view.steps[FL_AXIS_WIDTH];
}

/* Copies or adds a box of this shape, in so many rows. */
void fl_view_move(fl_view to, fl_view from, int64_t rows, fl_shape box, bool adds);

#endif
