/* What the plain and the fast operation for scores share. Either does all of a training pass's work in its
 * backward pass, so that it need not keep every query's scores. */
#ifndef FL_NN_CPU_SCORES_H
#define FL_NN_CPU_SCORES_H

#include "nn/cpu/engine.h"

size_t fl_scores_match(const fl_engine *engine, const fl_node *chain, size_t length);

/* Reserves the weight and bias. With `dense` the weight has a gradient in every row, touched or not. */
void fl_scores_reserve(fl_operation *operation, bool dense);

/* Starts a backward pass: zeroes the gradients of the input and the bias, and touches the targets. It touches
 * the negatives too, unless the caller will update them itself. */
void fl_scores_clear_gradients(fl_operation *operation, bool updates_negatives);

/* The items that every query is scored against are its candidates: the negatives, or else all. */
static inline int64_t fl_scores_candidates(const fl_operation *operation) {
    const fl_sampler *negatives = operation->engine->pass->negatives;
    return negatives ? negatives->count : operation->output->size;
}

static inline int32_t fl_scores_candidate(const fl_operation *operation, int64_t index) {
    const fl_sampler *negatives = operation->engine->pass->negatives;
    return negatives ? negatives->items[index] : (int32_t)index;
}

static inline bool fl_scores_is_candidate(const fl_operation *operation, int32_t item) {
    const fl_sampler *negatives = operation->engine->pass->negatives;
    return !negatives || fl_sampler_drew(negatives, item);
}

/* The item's bias, with the log-Q correction under a sampled softmax. */
static inline float fl_scores_bias(const fl_operation *operation, int32_t item) {
    const fl_sampler *negatives = operation->engine->pass->negatives;
    return operation->bias->planes[FL_WEIGHTS][item] - (negatives ? negatives->log_chances[item] : 0);
}

/* What the sum of the targets' losses is divided by: the pass's `loss_weight`, inverted in double. */
static inline double fl_scores_divisor(const fl_engine *engine) {
    const fl_sessions *sessions = engine->pass->sessions;
    return (double)(engine->graph->objective.sums_steps ? sessions->count : sessions->query_count);
}

/* Adds a known target to the totals. `rank` is read only when evaluating. */
void fl_scores_count(fl_engine *engine, double loss, int64_t rank);

#endif
