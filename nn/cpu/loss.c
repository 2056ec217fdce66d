#include "nn/cpu/engine.h"

#include <math.h>

/* Returns the sample's loss. `gradient` may be NULL. */
static double sample_loss(const float *logits, int64_t classes, int64_t label, float largest, float scale,
                          float *gradient) {
    double sum = 0;
    for (int64_t i = 0; i < classes; i++) {
        const float odds = expf(logits[i] - largest);
        sum += odds;
        if (gradient)
            gradient[i] = odds;
    }
    const double inverse = 1 / sum;
    for (int64_t i = 0; gradient && i < classes; i++)
        gradient[i] = (float)(gradient[i] * inverse - (i == label)) * scale;
    return log(sum) - (logits[label] - largest);
}

void fl_cross_entropy(const fl_activation *logits, const fl_batch *batch, fl_totals *totals) {
    for (int64_t sample = 0; sample < batch->size; sample++) {
        const float *row = logits->values + sample * logits->stride;
        float *gradient = logits->gradient ? logits->gradient + sample * logits->stride : NULL;
        const int64_t label = batch->labels[sample];
        int64_t best = 0;
        for (int64_t i = 1; i < logits->size; i++)
            if (row[i] > row[best])
                best = i;
        const double loss =
            sample_loss(row, logits->size, label, row[best], 1 / (float)batch->size, gradient);
        totals->loss += loss;
        totals->correct += best == label && !isnan(loss);
    }
    totals->samples += batch->size;
}
