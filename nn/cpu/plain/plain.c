#include "nn/cpu/plain/plain.h"

#include <math.h>
#include <string.h>

const fl_operation_type *const fl_plain_operations[] = {
    &fl_plain_convolution,
    &fl_plain_linear,
    &fl_plain_pool,
    &fl_plain_pointwise,
    &fl_plain_dropout,
    &fl_plain_embedding,
    &fl_plain_recurrence,
    &fl_plain_sequences,
    &fl_plain_scores,
    &fl_plain_normalisation,
    &fl_plain_lrn,
    &fl_plain_elementwise,
    &fl_plain_upsample_add,
    &fl_plain_arrangement,
    &fl_plain_reduction,
    &fl_plain_anchor_scores,
    &fl_plain_roi_align,
    &fl_plain_region_scores,
    NULL,
};

void fl_plain_begin_gradients(fl_operation *operation) {
    for (size_t i = 0; i < operation->input_count; i++)
        fl_activation_begin_gradient(operation->inputs[i]);
    for (size_t i = 0; i < operation->nodes->tensor_count; i++)
        if (!fl_parameter_join_gradient(&operation->weight[i]))
            memset(operation->weight[i].gradient, 0, fl_float_bytes(operation->weight[i].size));
}

/* Moves the moments of weight `i`, and gives what the rate multiplies. */
static float find_step(const fl_update *update, const fl_parameter *parameter, int64_t i, float gradient) {
    float *first = parameter->planes[FL_FIRST_MOMENT], *second = parameter->planes[FL_SECOND_MOMENT];
    switch (update->rule) {
    case FL_RULE_SGD:
        return gradient;
    case FL_RULE_MOMENTUM:
    case FL_RULE_NESTEROV:
        first[i] = update->beta1 * first[i] + gradient;
        return update->rule == FL_RULE_MOMENTUM ? first[i] : gradient + update->beta1 * first[i];
    case FL_RULE_ADAGRAD:
        first[i] += gradient * gradient;
        return gradient / (sqrtf(first[i] + update->accumulator) + update->epsilon);
    case FL_RULE_ADAM:
        first[i] += update->gain1 * (gradient - first[i]);
        second[i] = update->beta2 * second[i] + update->gain2 * gradient * gradient;
        return first[i] / (sqrtf(second[i]) * update->correction + update->epsilon);
    default:
        break;
    }
    first[i] = update->beta2 * first[i] + update->gain2 * gradient * gradient;
    if (update->rule == FL_RULE_ADADELTA) {
        const float step = gradient * sqrtf(second[i] + update->epsilon) / sqrtf(first[i] + update->epsilon);
        second[i] = update->beta2 * second[i] + update->gain2 * step * step;
        return step;
    }
    const float step = gradient / (sqrtf(first[i]) + update->epsilon);
    if (update->rule == FL_RULE_RMSPROP)
        return step;
    second[i] = update->beta1 * second[i] + step;
    return second[i];
}

static void update_weights(const fl_update *update, fl_parameter *parameter, int64_t offset,
                           const float *gradient, float scale, int64_t count) {
    float *weights = parameter->planes[FL_WEIGHTS];
    for (int64_t i = offset; i < offset + count; i++) {
        float slope = gradient[i - offset] * scale;
        if (update->limit > 0 && fabsf(slope) > update->limit)
            slope = copysignf(update->limit, slope);
        slope += fl_parameter_decay(parameter, update) * weights[i];
        slope += parameter->l1 * (float)((weights[i] > 0) - (weights[i] < 0));
        if (parameter->planes[FL_ANCHOR])
            slope += update->pull * (weights[i] - parameter->planes[FL_ANCHOR][i]);
        if (parameter->planes[FL_OFFSETS])
            slope += parameter->planes[FL_OFFSETS][i];
        weights[i] -= fl_parameter_rate(parameter, update) * find_step(update, parameter, i, slope);
    }
}

static double sum_squares(const float *values, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)values[i] * values[i];
    return sum;
}

static void add_scaled(float *total, const float *values, float scale, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        total[i] += scale * values[i];
}

const fl_cpu_path fl_path_reference = {"reference",    NULL,        NULL,      &fl_plain_recurrence,
                                       update_weights, sum_squares, add_scaled};
