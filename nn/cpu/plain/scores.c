#include "nn/cpu/scores.h"
#include "nn/cpu/plain/plain.h"

#include <math.h>
#include <string.h>

/* The state is one query's scores: those of the candidates, then its target's if that is none of them. */
static fl_status plan(fl_operation *operation, fl_error *error) {
    (void)error;
    fl_scores_reserve(operation, operation->nodes->layer.negatives == 0);
    operation->state = fl_memory_floats(&operation->engine->memory, operation->output->size);
    return FL_OK;
}

static float score(const fl_operation *operation, fl_query query, int32_t item) {
    const fl_activation *input = operation->input;
    const float *weights = fl_parameter_row(operation->weight, item);
    double sum = fl_scores_bias(operation, item);
    for (int64_t i = 0; i < input->size; i++)
        sum += (double)weights[i] * input->values[query.row * input->stride + i];
    return (float)sum;
}

static int64_t count_scores(const fl_operation *operation, fl_query query) {
    return fl_scores_candidates(operation) + !fl_scores_is_candidate(operation, query.target);
}

static int32_t item_at(const fl_operation *operation, fl_query query, int64_t index) {
    return index < fl_scores_candidates(operation) ? fl_scores_candidate(operation, index) : query.target;
}

/* Fills the state, adds the query to the totals, and returns the logarithm of the softmax's denominator. */
static double judge(const fl_operation *operation, fl_query query) {
    float *scores = operation->state;
    const float own = score(operation, query, query.target);
    const int64_t count = count_scores(operation, query);
    int64_t rank = 0;
    double largest = own, sum = 0;
    for (int64_t i = 0; i < count; i++) {
        scores[i] = score(operation, query, item_at(operation, query, i));
        largest = fmax(largest, scores[i]);
        rank += !(scores[i] < own);
    }
    for (int64_t i = 0; i < count; i++)
        sum += exp(scores[i] - largest);
    fl_scores_count(operation->engine, log(sum) + (largest - own), rank);
    return log(sum) + largest;
}

static void forward(fl_operation *operation) {
    const fl_batch_pass *pass = operation->engine->pass;
    const int64_t items = operation->output->size;
    for (int64_t i = 0; i < pass->sessions->query_count; i++) {
        const fl_query query = pass->sessions->queries[i];
        if (pass->purpose == FL_TO_EVALUATE)
            judge(operation, query);
        for (int32_t item = 0; pass->purpose == FL_TO_PREDICT && item < items; item++)
            pass->logits[i * items + item] = score(operation, query, item);
    }
}

static void pass_back(const fl_operation *operation, fl_query query, int32_t item, float gradient) {
    const fl_activation *input = operation->input;
    const float *weights = fl_parameter_row(operation->weight, item);
    float *weight_gradient = fl_parameter_row_gradient(operation->weight, item);
    operation->bias->gradient[item] += gradient;
    for (int64_t i = 0, at = query.row * input->stride; i < input->size; i++, at++) {
        weight_gradient[i] += gradient * input->values[at];
        if (input->gradient)
            input->gradient[at] += gradient * weights[i];
    }
}

static void backward(fl_operation *operation) {
    const fl_sessions *sessions = operation->engine->pass->sessions;
    const float *scores = operation->state;
    fl_scores_clear_gradients(operation, false);
    if (!operation->weight->sparse)
        memset(operation->weight->gradient, 0, fl_float_bytes(operation->weight->size));
    for (int64_t i = 0; i < sessions->query_count; i++) {
        const fl_query query = sessions->queries[i];
        const double log_sum = judge(operation, query);
        for (int64_t index = count_scores(operation, query); index-- > 0;) {
            const int32_t item = item_at(operation, query, index);
            const double excess = exp(scores[index] - log_sum) - (item == query.target);
            pass_back(operation, query, item, (float)(excess / fl_scores_divisor(operation->engine)));
        }
    }
}

const fl_operation_type fl_plain_scores = {fl_scores_match, plan, forward, backward, NULL};
