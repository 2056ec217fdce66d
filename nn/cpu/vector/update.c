/* The optimisers' rules. */
#include "nn/cpu/vector/kernels.h"

/* Moves a running mean of squares, and gives it. */
FL_INLINE fl_vector follow_square(const fl_update *update, float *mean, fl_vector value) {
    const fl_vector square = fl_fma(update->gain2 * value, value, update->beta2 * fl_load(mean));
    fl_store(mean, square);
    return square;
}

FL_INLINE fl_vector follow_momentum(const fl_update *update, float *momentum, fl_vector value) {
    const fl_vector sum = fl_fma(fl_splat(update->beta1), fl_load(momentum), value);
    fl_store(momentum, sum);
    return sum;
}

/* Moves the moments of the weights from `i` on, and gives what the rate multiplies. */
FL_INLINE fl_vector find_step(const fl_update *update, const fl_rule rule, float *first, float *second,
                              int64_t i, fl_vector gradient) {
    if (rule == FL_RULE_SGD)
        return gradient;
    if (rule == FL_RULE_MOMENTUM)
        return follow_momentum(update, first + i, gradient);
    if (rule == FL_RULE_NESTEROV)
        return fl_fma(fl_splat(update->beta1), follow_momentum(update, first + i, gradient), gradient);
    if (rule == FL_RULE_ADAGRAD) {
        const fl_vector squares = fl_fma(gradient, gradient, fl_load(first + i));
        fl_store(first + i, squares);
        return gradient / (fl_sqrt(squares + update->accumulator) + update->epsilon);
    }
    if (rule == FL_RULE_ADAM) {
        const fl_vector mean =
            fl_fma(fl_splat(update->gain1), gradient - fl_load(first + i), fl_load(first + i));
        fl_store(first + i, mean);
        return mean / fl_fma(fl_sqrt(follow_square(update, second + i, gradient)),
                             fl_splat(update->correction), fl_splat(update->epsilon));
    }
    const fl_vector square = follow_square(update, first + i, gradient);
    if (rule == FL_RULE_ADADELTA) {
        const fl_vector step =
            gradient * fl_sqrt((fl_load(second + i) + update->epsilon) / (square + update->epsilon));
        follow_square(update, second + i, step);
        return step;
    }
    const fl_vector step = gradient / (fl_sqrt(square) + update->epsilon);
    return rule == FL_RULE_RMSPROP ? step : follow_momentum(update, second + i, step);
}

FL_INLINE void update_by_rule(const fl_update update, fl_parameter *parameter, int64_t offset,
                              const float *gradient, float scale, int64_t count, const int rule_number) {
    float *weights = parameter->planes[FL_WEIGHTS];
    float *first = parameter->planes[FL_FIRST_MOMENT], *second = parameter->planes[FL_SECOND_MOMENT];
    const fl_vector descent = fl_splat(-fl_parameter_rate(parameter, &update));
    const fl_vector decay = fl_splat(fl_parameter_decay(parameter, &update));
    const float l1 = parameter->l1;
    const float *anchor = parameter->planes[FL_ANCHOR], *offsets = parameter->planes[FL_OFFSETS];
    for (int64_t i = offset; i < offset + count; i += FL_LANES, gradient += FL_LANES) {
        const fl_vector weight = fl_load(weights + i);
        fl_vector slope = fl_load(gradient) * scale;
        if (update.limit > 0)
            slope = fl_min(fl_splat(update.limit), fl_max(fl_splat(-update.limit), slope));
        slope = fl_fma(decay, weight, slope);
        if (l1 > 0)
            slope += fl_gate(weight, fl_splat(l1)) - fl_gate(-weight, fl_splat(l1));
        if (anchor)
            slope = fl_fma(fl_splat(update.pull), weight - fl_load(anchor + i), slope);
        if (offsets)
            slope += fl_load(offsets + i);
        const fl_vector step = find_step(&update, (fl_rule)(rule_number - 1), first, second, i, slope);
        fl_store(weights + i, fl_fma(descent, step, weight));
    }
}

void fl_update_weights(const fl_update *update, fl_parameter *parameter, int64_t offset,
                       const float *gradient, float scale, int64_t count) {
    const int rule_number = (int)update->rule + 1;
    FL_CALL_WITH_CONSTANT(rule_number, FL_RULE_RMSPROP_MOMENTUM + 1, update_by_rule, *update, parameter,
                          offset, gradient, scale, count);
}
