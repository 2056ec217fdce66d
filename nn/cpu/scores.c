#include "nn/cpu/scores.h"

#include <math.h>
#include <string.h>

size_t fl_scores_match(const fl_engine *engine, const fl_node *chain, size_t length) {
    (void)engine, (void)length;
    return chain->layer.kind == FL_LAYER_SCORES;
}

void fl_scores_reserve(fl_operation *operation, bool dense) {
    fl_engine_reserve_table(operation->engine, operation->weight);
    operation->weight->sparse = !dense;
    fl_engine_reserve(operation->engine, operation->bias, fl_packing_plain(operation->bias->tensor), true);
}

void fl_scores_clear_gradients(fl_operation *operation, bool updates_negatives) {
    const fl_batch_pass *pass = operation->engine->pass;
    fl_activation_begin_gradient(operation->input);
    memset(operation->bias->gradient, 0, fl_float_bytes(operation->bias->size));
    for (int64_t i = 0; pass->negatives && !updates_negatives && i < pass->negatives->count; i++)
        fl_parameter_touch(operation->weight, pass->negatives->items[i]);
    for (int64_t i = 0; i < pass->sessions->query_count; i++)
        fl_parameter_touch(operation->weight, pass->sessions->queries[i].target);
}

void fl_scores_count(fl_engine *engine, double loss, int64_t rank) {
    fl_totals *totals = &engine->totals;
    totals->samples++;
    totals->loss += loss;
    if (engine->pass->purpose == FL_TO_EVALUATE && rank <= FL_RANK_CUTOFF && !isnan(loss)) {
        totals->correct++;
        totals->reciprocal_ranks += 1 / (double)rank;
    }
}
