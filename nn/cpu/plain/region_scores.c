/* The end of a detector's second stage, in either layout: its predictions, or its two losses. */
#include "nn/cpu/loss.h"
#include "nn/cpu/plain/plain.h"

enum { LOGITS, DELTAS };

static size_t match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_REGION_SCORES;
}

static void forward(fl_operation *operation) {
    const fl_batch_pass *pass = operation->engine->pass;
    if (pass->purpose == FL_TO_PREDICT) {
        fl_activation_read(operation->inputs[LOGITS], pass->logits);
        fl_activation_read(operation->inputs[DELTAS], pass->deltas);
    }
}

static void backward(fl_operation *operation) {
    fl_engine *engine = operation->engine;
    const fl_detector_targets *targets = engine->pass->targets;
    const fl_activation *deltas = operation->inputs[DELTAS];
    const double share = 1 / (double)targets->region_count;
    double classes = 0, box = 0;
    fl_plain_begin_gradients(operation);
    for (int64_t row = 0; row < targets->region_count; row++) {
        const fl_region *region = &targets->regions[row];
        int64_t best;
        classes += fl_row_cross_entropy(operation->inputs[LOGITS], row, region->target, (float)share, &best);
        for (int64_t d = 0; region->target > 0 && d < FL_BOX_DELTAS; d++) {
            const int64_t at = row * deltas->stride +
                               fl_activation_place(deltas, (int64_t)region->target * FL_BOX_DELTAS + d);
            float slope;
            box += fl_box_loss(deltas->values[at] - region->deltas[d], &slope);
            if (deltas->gradient)
                deltas->gradient[at] += (float)(slope * share);
        }
    }
    fl_totals_add_part(&engine->totals, FL_LOSS_CLASS, classes * share, engine->pass->batch->size);
    fl_totals_add_part(&engine->totals, FL_LOSS_BOX, box * share, engine->pass->batch->size);
    engine->totals.samples += engine->pass->batch->size;
}

const fl_operation_type fl_plain_region_scores = {match, fl_operation_plan_plain, forward, backward, NULL};
