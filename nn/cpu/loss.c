#include "nn/cpu/loss.h"

#include <math.h>

double fl_row_cross_entropy(const fl_activation *logits, int64_t row, int64_t label, float scale,
                            int64_t *best) {
    const float *values = logits->values + row * logits->stride;
    float largest = values[0];
    *best = 0;
    for (int64_t i = 1; i < logits->size; i++) {
        if (values[fl_activation_place(logits, i)] > largest) {
            largest = values[fl_activation_place(logits, i)];
            *best = i;
        }
    }
    float *gradient = logits->gradient ? logits->gradient + row * logits->stride : NULL;
    double sum = 0;
    for (int64_t i = 0; i < logits->size; i++) {
        const int64_t at = fl_activation_place(logits, i);
        const float odds = expf(values[at] - largest);
        sum += odds;
        if (gradient)
            gradient[at] = odds;
    }
    const double inverse = 1 / sum;
    for (int64_t i = 0; gradient && i < logits->size; i++) {
        const int64_t at = fl_activation_place(logits, i);
        gradient[at] = (float)(gradient[at] * inverse - (i == label)) * scale;
    }
    return log(sum) - (values[fl_activation_place(logits, label)] - largest);
}

static bool is_in_top(const fl_activation *logits, int64_t row, int64_t label, int64_t k) {
    const float *values = logits->values + row * logits->stride;
    const float own = values[fl_activation_place(logits, label)];
    int64_t ahead = 0;
    for (int64_t i = 0; i < logits->size; i++) {
        const float value = values[fl_activation_place(logits, i)];
        ahead += i < label ? value >= own : value > own;
    }
    return ahead < k;
}

static void judge_label(const fl_activation *logits, int64_t row, int64_t label, int64_t top_k,
                        fl_totals *totals) {
    int64_t best;
    const double loss = fl_row_cross_entropy(logits, row, label, 1 / (float)logits->rows, &best);
    totals->loss += loss;
    totals->correct += best == label && !isnan(loss);
    totals->in_top_k += top_k > 0 && !isnan(loss) && is_in_top(logits, row, label, top_k);
}

static void judge_targets(const fl_activation *logits, int64_t row, const float *wanted, fl_loss kind,
                          fl_totals *totals) {
    const float *values = logits->values + row * logits->stride;
    const double size = (double)logits->size, share = 1 / (size * (double)logits->rows);
    double loss = 0, errors = 0;
    int64_t best = 0, most_wanted = 0;
    for (int64_t i = 0; i < logits->size; i++) {
        const int64_t at = fl_activation_place(logits, i);
        const double x = values[at], miss = x - wanted[i];
        const bool squares = kind == FL_MEAN_SQUARED_ERROR;
        loss += squares ? miss * miss : (x < 0 ? 0 : x) - x * wanted[i] + log1p(exp(-fabs(x)));
        errors += squares ? fabs(miss) : 0;
        if (logits->gradient)
            logits->gradient[row * logits->stride + at] =
                (float)(share * (squares ? 2 * miss : 1 / (1 + exp(-x)) - wanted[i]));
        best = x > values[fl_activation_place(logits, best)] ? i : best;
        most_wanted = wanted[i] > wanted[most_wanted] ? i : most_wanted;
    }
    const bool agrees = logits->size > 1
                            ? best == most_wanted
                            : kind == FL_SIGMOID_CROSS_ENTROPY && (*values > 0) == (*wanted > 0.5F);
    totals->loss += loss / size;
    totals->absolute_error += errors / size;
    totals->correct += agrees && !isnan(loss);
}

void fl_apply_objective(fl_activation *logits, const fl_batch_pass *pass, fl_objective objective,
                        fl_totals *totals) {
    fl_activation_begin_gradient(logits);
    for (int64_t row = 0; row < logits->rows; row++) {
        if (objective.loss == FL_SOFTMAX_CROSS_ENTROPY)
            judge_label(logits, row, pass->batch->labels[row], objective.top_k, totals);
        else
            judge_targets(logits, row, pass->wanted + row * logits->size, objective.loss, totals);
    }
    totals->samples += logits->rows;
}

double fl_binary_cross_entropy(float logit, bool is_positive, float *slope) {
    const double against = is_positive ? -logit : logit, chance = 1 / (1 + exp(-against));
    *slope = (float)(is_positive ? -chance : chance);
    return (against < 0 ? 0 : against) + log1p(exp(-fabs(against)));
}

double fl_box_loss(float difference, float *slope) {
    const double size = fabsf(difference), beta = FL_BOX_LOSS_BETA;
    *slope = size >= beta ? copysignf(1, difference) : difference / FL_BOX_LOSS_BETA;
    return size >= beta ? size - beta / 2 : size * size / (2 * beta);
}
