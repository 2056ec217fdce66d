#include "nn/cpu/plain/plain.h"

#include <math.h>
#include <string.h>

const fl_operation_type *const fl_plain_operations[] = {
    &fl_plain_convolution,   &fl_plain_linear,
    &fl_plain_max_pool,      &fl_plain_relu,
    &fl_plain_dropout,       &fl_plain_embedding,
    &fl_plain_gru,           &fl_plain_scores,
    &fl_plain_normalisation, &fl_plain_add,
    &fl_plain_anchor_scores, &fl_plain_roi_align,
    &fl_plain_region_scores, NULL,
};

void fl_plain_begin_gradients(fl_operation *operation) {
    for (size_t i = 0; i < operation->input_count; i++)
        fl_activation_begin_gradient(operation->inputs[i]);
    for (size_t i = 0; i < operation->nodes->tensor_count; i++)
        if (!fl_parameter_join_gradient(&operation->weight[i]))
            memset(operation->weight[i].gradient, 0, fl_float_bytes(operation->weight[i].size));
}

static void update_weights(const fl_update *update, fl_parameter *parameter, int64_t offset,
                           const float *gradient, float scale, int64_t count) {
    float *weights = parameter->planes[FL_WEIGHTS];
    float *first = parameter->planes[FL_FIRST_MOMENT], *second = parameter->planes[FL_SECOND_MOMENT];
    for (int64_t i = offset; i < offset + count; i++) {
        float step = gradient[i - offset] * scale + update->weight_decay * weights[i];
        if (update->rule == FL_RULE_MOMENTUM) {
            first[i] = update->beta1 * first[i] + step;
            step = first[i];
        } else if (update->rule == FL_RULE_ADAGRAD) {
            first[i] += step * step;
            step /= sqrtf(first[i]) + update->epsilon;
        } else if (update->rule == FL_RULE_ADAM) {
            first[i] += update->gain1 * (step - first[i]);
            second[i] = update->beta2 * second[i] + update->gain2 * step * step;
            step = first[i] / (sqrtf(second[i]) * update->correction + update->epsilon);
        }
        weights[i] -= fl_parameter_rate(parameter, update) * step;
    }
}

static double sum_squares(const float *values, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)values[i] * values[i];
    return sum;
}

const fl_cpu_path fl_path_reference = {"reference", NULL, NULL, update_weights, sum_squares};
