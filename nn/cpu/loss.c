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

void fl_cross_entropy(fl_activation *logits, const fl_batch *batch, fl_totals *totals) {
    fl_activation_begin_gradient(logits);
    for (int64_t sample = 0; sample < batch->size; sample++) {
        const int64_t label = batch->labels[sample];
        int64_t best;
        const double loss = fl_row_cross_entropy(logits, sample, label, 1 / (float)batch->size, &best);
        totals->loss += loss;
        totals->correct += best == label && !isnan(loss);
    }
    totals->samples += batch->size;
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
