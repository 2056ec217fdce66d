/* The path's table, and its passes over whole parameters. */
#include "nn/cpu/onednn/onednn.h"
#include "nn/cpu/vector/pixels/pixels.h"

#define QUOTE(word) #word
#define EXPAND_AND_QUOTE(word) QUOTE(word)

/* Squares are summed in float within a block, and blocks in double. */
enum { NORM_BLOCK = 4096 };

FL_INLINE void update_by_rule(const fl_update update, const fl_rule rule, fl_parameter *parameter,
                              int64_t offset, const float *gradient, float scale, int64_t count) {
    float *weights = parameter->planes[FL_WEIGHTS];
    float *first = parameter->planes[FL_FIRST_MOMENT], *second = parameter->planes[FL_SECOND_MOMENT];
    const fl_vector descent = fl_splat(-fl_parameter_rate(parameter, &update));
    for (int64_t i = offset; i < offset + count; i += FL_LANES, gradient += FL_LANES) {
        const fl_vector weight = fl_load(weights + i);
        fl_vector step = fl_fma(fl_splat(update.weight_decay), weight, fl_load(gradient) * scale);
        if (rule == FL_RULE_MOMENTUM) {
            step = fl_fma(fl_splat(update.beta1), fl_load(first + i), step);
            fl_store(first + i, step);
        } else if (rule == FL_RULE_ADAGRAD) {
            const fl_vector squares = fl_fma(step, step, fl_load(first + i));
            fl_store(first + i, squares);
            step /= fl_sqrt(squares) + update.epsilon;
        } else if (rule == FL_RULE_ADAM) {
            const fl_vector mean =
                fl_fma(fl_splat(update.gain1), step - fl_load(first + i), fl_load(first + i));
            const fl_vector square = fl_fma(update.gain2 * step, step, update.beta2 * fl_load(second + i));
            fl_store(first + i, mean);
            fl_store(second + i, square);
            step = mean / fl_fma(fl_sqrt(square), fl_splat(update.correction), fl_splat(update.epsilon));
        }
        fl_store(weights + i, fl_fma(descent, step, weight));
    }
}

void fl_update_weights(const fl_update *update, fl_parameter *parameter, int64_t offset,
                       const float *gradient, float scale, int64_t count) {
    if (update->rule == FL_RULE_SGD)
        update_by_rule(*update, FL_RULE_SGD, parameter, offset, gradient, scale, count);
    else if (update->rule == FL_RULE_MOMENTUM)
        update_by_rule(*update, FL_RULE_MOMENTUM, parameter, offset, gradient, scale, count);
    else if (update->rule == FL_RULE_ADAGRAD)
        update_by_rule(*update, FL_RULE_ADAGRAD, parameter, offset, gradient, scale, count);
    else
        update_by_rule(*update, FL_RULE_ADAM, parameter, offset, gradient, scale, count);
}

static double sum_squares(const float *values, int64_t count) {
    double total = 0;
    for (int64_t block = 0; block < count; block += NORM_BLOCK) {
        fl_vector sums = fl_splat(0);
        for (int64_t i = block; i < FL_MIN(block + NORM_BLOCK, count); i += FL_LANES)
            sums = fl_fma(fl_load(values + i), fl_load(values + i), sums);
        for (int lane = 0; lane < FL_LANES; lane++)
            total += sums[lane];
    }
    return total;
}

static const fl_operation_type *const chain_operations[] = {
    &fl_pooled_convolution,
    &fl_fast_linear,
    &fl_fast_gru,
    &fl_fast_scores,
#if defined(FL_HAVE_ONEDNN) && !defined(FL_PATH_PORTABLE)
    &fl_onednn_convolution,
#endif
    NULL,
};

static const fl_operation_type *const pixel_operations[] = {
    &fl_pixel_convolution, &fl_pixel_normalisation, &fl_pixel_add,
    &fl_pixel_max_pool,    &fl_pixel_roi_align,     NULL,
};

const fl_cpu_path FL_ON_PATH(fl_path) = {EXPAND_AND_QUOTE(FL_PATH), chain_operations, pixel_operations,
                                         fl_update_weights, sum_squares};
