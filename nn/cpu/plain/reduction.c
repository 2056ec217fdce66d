/* Reduction along some axes, in either order of a row. */
#include "nn/cpu/plain/plain.h"

#include <math.h>

/* The values that make one output: a box, at `values` and `gradient`. */
typedef struct {
    fl_combination how;
    fl_shape box;
    fl_view values, gradient;
} group;

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_REDUCTION;
}

static double combine(fl_combination how, double total, double x) {
    if (how == FL_COMBINE_MAX)
        return x > total || isnan(x) ? x : total;
    return total + (how == FL_COMBINE_ABSOLUTE_SUM ? fabs(x) : how == FL_COMBINE_SQUARE_SUM ? x * x : x);
}

static float reduce(const group *self) {
    double total = self->how == FL_COMBINE_MAX ? -INFINITY : 0;
    for (int64_t channel = 0; channel < self->box.channels; channel++)
        for (int64_t y = 0; y < self->box.height; y++)
            for (int64_t x = 0; x < self->box.width; x++)
                total = combine(self->how, total, *fl_view_at(self->values, channel, y, x));
    return (float)(self->how == FL_COMBINE_MEAN ? total / (double)fl_shape_size(self->box) : total);
}

static float slope_at(const group *self, float value, float result) {
    switch (self->how) {
    case FL_COMBINE_MAX:
        return value < result ? 0 : 1;
    case FL_COMBINE_MEAN:
        return 1 / (float)fl_shape_size(self->box);
    case FL_COMBINE_ABSOLUTE_SUM:
        return (float)((value > 0) - (value < 0));
    case FL_COMBINE_SQUARE_SUM:
        return 2 * value;
    default:
        return 1;
    }
}

static void spread(const group *self, float result, float gradient) {
    for (int64_t channel = 0; channel < self->box.channels; channel++) {
        for (int64_t y = 0; y < self->box.height; y++) {
            for (int64_t x = 0; x < self->box.width; x++) {
                const float slope = slope_at(self, *fl_view_at(self->values, channel, y, x), result);
                *fl_view_at(self->gradient, channel, y, x) += slope * gradient;
                if (self->how == FL_COMBINE_MAX && slope > 0)
                    return;
            }
        }
    }
}

static void run(const fl_operation *operation, bool is_backward) {
    const fl_activation *input = operation->input, *output = operation->output;
    const fl_shape in = input->shape, out = output->shape;
    const fl_view whole = fl_view_of(input, input->values);
    group self = {operation->nodes->layer.combination,
                  {in.channels / out.channels, in.height / out.height, in.width / out.width},
                  whole,
                  whole};
    for (int64_t row = 0; row < output->rows; row++) {
        for (int64_t i = 0; i < output->size; i++) {
            const int64_t at = row * output->stride + fl_activation_place(output, i);
            self.values.values = fl_view_at(fl_view_row(whole, row), i / (out.height * out.width),
                                            i / out.width % out.height, i % out.width);
            if (is_backward) {
                self.gradient.values = input->gradient + (self.values.values - input->values);
                spread(&self, output->values[at], output->gradient[at]);
            } else {
                output->values[at] = reduce(&self);
            }
        }
    }
}

static void forward(fl_operation *operation) {
    fl_activation_clear_padding(operation->output);
    run(operation, false);
}

static void backward(fl_operation *operation) {
    fl_plain_begin_gradients(operation);
    run(operation, true);
}

const fl_operation_type fl_plain_reduction = {match, fl_operation_plan_plain, forward, backward, NULL};
