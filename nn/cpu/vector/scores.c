/* The fused scores and loss: their memory, their chunks, and all that is done once for each query. */
#include "nn/cpu/vector/scores.h"

/* A training chunk keeps this many odds, unless that would leave it fewer queries than the least. */
enum { ODDS_BUDGET = 8 << 20, LEAST_CHUNK = 64 };

/* Above this sum of odds, a query's scale would be too small for its products to keep their digits. */
#define LARGEST_SUM 1e12

static int64_t count_blocks(int64_t candidates) {
    return fl_round_up(candidates, FL_BLOCK_ITEMS) / FL_BLOCK_ITEMS;
}

static int64_t largest_training_chunk(int64_t candidates) {
    return FL_MIN(FL_MAX(ODDS_BUDGET / candidates / FL_LINE * FL_LINE, LEAST_CHUNK), FL_MAX_CHUNK);
}

static int count_parts(const fl_scorer *self, int64_t candidates, int64_t width) {
    return fl_team_parts(self->operation->engine->team, count_blocks(candidates),
                         FL_BLOCK_ITEMS * self->depth * width);
}

static void reserve_for_training(fl_scorer *self, int parts, int64_t width) {
    fl_memory *memory = &self->operation->engine->memory;
    const fl_layer *layer = &self->operation->nodes->layer;
    const int64_t candidates = layer->negatives ? layer->negatives : layer->outputs;
    width = FL_MIN(width, largest_training_chunk(candidates));
    self->drawn_weights = fl_memory_floats(memory, layer->negatives * self->stride);
    self->drawn_biases = fl_memory_floats(memory, layer->negatives);
    self->odds = fl_memory_floats(memory, count_blocks(candidates) * FL_BLOCK_ITEMS * width);
    self->scaled_states = fl_memory_floats(memory, width * self->stride);
    self->narrow_columns = fl_memory_floats(memory, FL_LANES * width);
    for (int i = 0; self->shares && i < parts; i++) {
        self->shares[i].state_gradients = fl_memory_floats(memory, self->depth * width);
        self->shares[i].block_gradient = fl_memory_floats(memory, FL_BLOCK_ITEMS * self->stride);
    }
}

static fl_status plan(fl_operation *operation, fl_error *error) {
    (void)error;
    fl_engine *engine = operation->engine;
    fl_scores_reserve(operation, operation->nodes->layer.negatives == 0 && !engine->settings.fused);
    fl_scorer *self = operation->state = fl_memory_reserve(&engine->memory, 1, sizeof *self);
    if (!self)
        return FL_OK;
    self->operation = operation;
    self->depth = operation->input->size;
    self->stride = operation->input->stride;
    self->wide_columns = (self->depth + FL_LANES / 2 - 1) / FL_LANES * FL_LANES;
    const int64_t width = FL_MIN(fl_round_up(engine->settings.max_batch, FL_LINE), FL_MAX_CHUNK);
    const int parts = count_parts(self, operation->output->size, width);
    self->states = fl_memory_floats(&engine->memory, self->depth * width);
    self->shares = fl_memory_reserve(&engine->memory, parts, sizeof *self->shares);
    if (engine->settings.trains)
        reserve_for_training(self, parts, width);
    return FL_OK;
}

static void gather_candidates(fl_scorer *self) {
    const fl_operation *operation = self->operation;
    const fl_sampler *negatives = operation->engine->pass->negatives;
    self->candidates = fl_scores_candidates(operation);
    self->weights = negatives ? self->drawn_weights : operation->weight->planes[FL_WEIGHTS];
    self->biases = negatives ? self->drawn_biases : operation->bias->planes[FL_WEIGHTS];
    for (int64_t i = 0; negatives && i < negatives->count; i++) {
        if (i + FL_ROWS_AHEAD < negatives->count)
            fl_parameter_prefetch_row(operation->weight, negatives->items[i + FL_ROWS_AHEAD], 1);
        memcpy(self->drawn_weights + i * self->stride,
               fl_parameter_row(operation->weight, negatives->items[i]), fl_float_bytes(self->stride));
        self->drawn_biases[i] = fl_scores_bias(operation, negatives->items[i]);
    }
}

static int64_t chunk_size(const fl_scorer *self) {
    return self->chunk.end - self->chunk.begin;
}

static fl_query query_at(const fl_scorer *self, int64_t index) {
    return self->operation->engine->pass->sessions->queries[self->chunk.begin + index];
}

static const float *state_at(const fl_scorer *self, int64_t index) {
    return self->operation->input->values + query_at(self, index).row * self->stride;
}

/* Sums as the sweep does, so that the target ties with itself and with any item of the same weights. */
static float score_target(const fl_scorer *self, int64_t index) {
    const int32_t target = query_at(self, index).target;
    const float *weights = fl_parameter_row(self->operation->weight, target), *state = state_at(self, index);
    fl_vector sum = fl_splat(0);
    for (int64_t i = 0; i < self->depth; i++)
        sum = fl_fma(fl_splat(weights[i]), fl_splat(state[i]), sum);
    return sum[0] + fl_scores_bias(self->operation, target);
}

/* Moves on to the next of the fewest equal chunks of at most `most` queries. Returns false after the last. */
static bool next_chunk(fl_scorer *self, int64_t most) {
    const fl_batch_pass *pass = self->operation->engine->pass;
    const int64_t left = pass->sessions->query_count - self->chunk.end, chunks = (left + most - 1) / most;
    if (left == 0)
        return false;
    self->width = fl_round_up((left + chunks - 1) / chunks, FL_LANES);
    self->chunk = (fl_range){self->chunk.end, self->chunk.end + FL_MIN(self->width, left)};
    self->parts = count_parts(self, self->candidates, self->width);
    memset(self->states, 0, fl_float_bytes(self->depth * self->width));
    for (int64_t first = 0, width; first < self->width; first += width) {
        width = fl_panel_width(self, first);
        for (int64_t lane = 0; lane < FL_MIN(width, chunk_size(self) - first); lane++) {
            const float *state = state_at(self, first + lane);
            for (int64_t i = 0; i < self->depth; i++)
                self->states[first * self->depth + i * width + lane] = state[i];
        }
    }
    for (int64_t i = 0; i < self->width; i++) {
        const bool has_target = i < chunk_size(self) && pass->purpose != FL_TO_PREDICT;
        self->shifts[i] = self->own_scores[i] = has_target ? score_target(self, i) : 0;
    }
    return true;
}

static void sweep(fl_scorer *self, fl_score_use use) {
    self->use = use;
    fl_team_run(self->operation->engine->team, self->parts, fl_sweep_scores, self);
}

static double sum_odds(const fl_scorer *self, int64_t index) {
    double sum = 0;
    for (int part = 0; part < self->parts; part++)
        sum += self->shares[part].sums[index];
    return sum;
}

/* If a target is so unlikely that its score is no good as a shift, starts again from the highest scores. */
static void find_odds(fl_scorer *self, fl_score_use use) {
    sweep(self, use);
    bool too_large = false;
    for (int64_t i = 0; i < chunk_size(self); i++)
        too_large |= sum_odds(self, i) > LARGEST_SUM;
    if (!too_large)
        return;
    sweep(self, FL_FIND_PEAKS);
    for (int part = 0; part < self->parts; part++)
        for (int64_t i = 0; i < chunk_size(self); i++)
            self->shifts[i] = FL_MAX(self->shifts[i], self->shares[part].peaks[i]);
    sweep(self, use);
}

/* The target's odds if the sweep did not meet it, and otherwise 0. */
static double missing_odds(const fl_scorer *self, int64_t index) {
    if (fl_scores_is_candidate(self->operation, query_at(self, index).target))
        return 0;
    return exp((double)self->own_scores[index] - self->shifts[index]);
}

static void count_query(const fl_scorer *self, int64_t index, double sum) {
    int64_t rank = self->candidates;
    for (int part = 0; part < self->parts; part++)
        rank -= self->shares[part].below[index];
    const double loss = log(sum) + ((double)self->shifts[index] - self->own_scores[index]);
    fl_scores_count(self->operation->engine, loss, rank);
}

static void forward(fl_operation *operation) {
    fl_scorer *self = operation->state;
    const fl_purpose purpose = operation->engine->pass->purpose;
    gather_candidates(self);
    self->chunk = (fl_range){0, 0};
    while (purpose == FL_TO_PREDICT && next_chunk(self, FL_MAX_CHUNK))
        sweep(self, FL_WRITE_LOGITS);
    while (purpose == FL_TO_EVALUATE && next_chunk(self, FL_MAX_CHUNK)) {
        find_odds(self, FL_COUNT_RANKS);
        for (int64_t i = 0; i < chunk_size(self); i++)
            count_query(self, i, sum_odds(self, i));
    }
}

/* to += factor * from, over a row with its padding. */
static void add_row(const fl_scorer *self, float *to, float factor, const float *from) {
    for (int64_t i = 0; i < self->stride; i += FL_LANES)
        fl_store(to + i, fl_fma(fl_splat(factor), fl_load(from + i), fl_load(to + i)));
}

/* Counts each query's loss, and readies the second sweep. Leaves in `own_terms` the part of the gradient of
 * each target's score that the sweep will not find. */
static void scale_states(fl_scorer *self, float *own_terms) {
    const double share = 1 / fl_scores_divisor(self->operation->engine);
    const int64_t narrow = FL_MAX(self->depth - self->wide_columns, 0);
    memset(self->scaled_states, 0, fl_float_bytes(self->width * self->stride));
    memset(self->narrow_columns, 0, fl_float_bytes((narrow + 1) * self->width));
    for (int64_t i = 0; i < chunk_size(self); i++) {
        const double missing = missing_odds(self, i), sum = sum_odds(self, i) + missing;
        float *scaled = self->scaled_states + i * self->stride;
        count_query(self, i, sum);
        own_terms[i] = (float)((missing / sum - 1) * share);
        self->narrow_columns[narrow * self->width + i] = self->scales[i] = (float)(share / sum);
        add_row(self, scaled, self->scales[i], state_at(self, i));
        for (int64_t column = 0; column < narrow; column++)
            self->narrow_columns[column * self->width + i] = scaled[self->wide_columns + column];
    }
}

/* Targets are touched rows, so the sweep has not changed their weights. */
static void finish_queries(const fl_scorer *self, const float *own_terms) {
    const fl_operation *operation = self->operation;
    float *sums = self->shares[0].state_gradients;
    for (int part = 1; part < self->parts; part++)
        fl_add_floats(sums, self->shares[part].state_gradients, self->depth * self->width);
    for (int64_t first = 0, width; first < self->width; first += width) {
        width = fl_panel_width(self, first);
        for (int64_t index = first; index < FL_MIN(first + width, chunk_size(self)); index++) {
            const fl_query query = query_at(self, index);
            const float *column = sums + first * self->depth + (index - first), scale = self->scales[index];
            if (operation->input->gradient) {
                float *gradient = operation->input->gradient + query.row * self->stride;
                for (int64_t i = 0; i < self->depth; i++)
                    gradient[i] = scale * column[i * width];
                add_row(self, gradient, own_terms[index], fl_parameter_row(operation->weight, query.target));
            }
            add_row(self, fl_parameter_row_gradient(operation->weight, query.target), own_terms[index],
                    state_at(self, index));
            operation->bias->gradient[query.target] += own_terms[index];
        }
    }
}

static void backward(fl_operation *operation) {
    fl_scorer *self = operation->state;
    fl_scores_clear_gradients(operation, operation->engine->settings.fused);
    while (next_chunk(self, largest_training_chunk(self->candidates))) {
        float own_terms[FL_MAX_CHUNK] = {0};
        find_odds(self, FL_KEEP_ODDS);
        scale_states(self, own_terms);
        fl_team_run(operation->engine->team, self->parts, fl_sweep_gradients, self);
        finish_queries(self, own_terms);
    }
}

const fl_operation_type fl_fast_scores = {fl_scores_match, plan, forward, backward, NULL};
