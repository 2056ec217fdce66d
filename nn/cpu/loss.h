/* The losses, each with its gradient. */
#ifndef FL_NN_CPU_LOSS_H
#define FL_NN_CPU_LOSS_H

#include "nn/backend.h"
#include "nn/cpu/activation.h"

/* One row's softmax cross-entropy, and in `best` the first class of the highest logit. If the logits have a
 * gradient, writes `scale` times the loss's there: a loss is the last reader of its logits. */
double fl_row_cross_entropy(const fl_activation *logits, int64_t row, int64_t label, float scale,
                            int64_t *best);

/* Adds the batch's losses to the totals, and gives the logits the gradient of their mean. */
void fl_apply_objective(fl_activation *logits, const fl_batch_pass *pass, fl_objective objective,
                        fl_totals *totals);

/* These leave the loss's derivative in `slope`. The second is smooth L1, of the prediction less its target.
 */
double fl_binary_cross_entropy(float logit, bool is_positive, float *slope);
double fl_box_loss(float difference, float *slope);

/* Adds a mean loss of a step on so many pictures. */
static inline void fl_totals_add_part(fl_totals *totals, int part, double loss, int64_t pictures) {
    totals->parts[part] += loss * (double)pictures;
    totals->loss += loss * (double)pictures;
}

#endif
