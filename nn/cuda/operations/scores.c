/* Scores of items with their softmax cross-entropy, found for a slice of the queries at a time.
 *
 * The candidates are the columns of the logits. Under a full softmax they are all items. Under a sampled one
 * they are the negatives and then the other targets, each of which counts only for its own queries. Empty
 * columns bring their number to a multiple of FL_WIDE, which tensor cores need. */
#include "nn/cuda/kernels/moves.h"
#include "nn/cuda/operations/tail.h"

#include <string.h>

typedef struct {
    size_t weight, bias;  /* tensors */
    fl_cuda_table *table; /* lists a sampled softmax's candidates */
    int64_t room;         /* for logits */
    float *logits, *queries, *query_gradient;
    float *weights, *biases, *weight_gradient, *bias_gradient; /* of sampled candidates */

    /* Of the pass. */
    int64_t candidates, shared;
    const int32_t *rows, *targets; /* by query; a target is a column */
    const int32_t *query_of_row;
    const int32_t *items;     /* by candidate; NULL if they are all items */
    const float *log_chances; /* likewise */
} scores_state;

/* An embedding's weight cannot have its channels last, as the weight of scores that read a picture must. */
static bool match(fl_cuda_operation *operation) {
    const fl_layer *layer = &operation->node->layer;
    return layer->kind == FL_LAYER_SCORES &&
           !(layer->tied && fl_extent_is_interleaved(fl_cuda_input_extent(operation)));
}

static int64_t pitch_for(int64_t candidates) {
    return fl_divide_up(candidates, FL_WIDE) * FL_WIDE;
}

static int64_t features_of(const fl_cuda_operation *operation) {
    return fl_shape_size(fl_cuda_input_extent(operation).shape);
}

static void plan_sampling(fl_cuda_operation *operation, scores_state *state) {
    fl_cuda_engine *engine = operation->engine;
    const fl_layer *layer = &operation->node->layer;
    const int64_t pitch = pitch_for(FL_MIN(layer->outputs, layer->negatives + engine->settings.max_batch));
    state->table = fl_cuda_planes_add_table(&engine->planes, state->weight, &engine->memory);
    fl_cuda_ask_kept(operation, &state->weights, fl_cuda_floats(pitch * features_of(operation)));
    fl_cuda_ask_kept(operation, &state->weight_gradient, fl_cuda_floats(pitch * features_of(operation)));
    fl_cuda_ask_kept(operation, &state->biases, fl_cuda_floats(pitch));
    fl_cuda_ask_kept(operation, &state->bias_gradient, fl_cuda_floats(pitch));
    fl_cuda_post_expect(&engine->post, (size_t)pitch * sizeof *state->items);
    fl_cuda_post_expect(&engine->post, fl_cuda_floats(pitch));
}

static void plan(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    scores_state *state = operation->state;
    const fl_node *node = operation->node;
    const int64_t rows = engine->settings.max_batch, pitch = pitch_for(node->layer.outputs);
    state->weight = node->layer.tied ? FL_EMBEDDING_TENSOR : node->first_tensor;
    state->bias = node->first_tensor + node->tensor_count - 1;
    state->room = FL_MAX(pitch, FL_MIN(rows * pitch, FL_SLICE_VALUES));
    fl_cuda_ask_kept(operation, &state->logits, fl_cuda_floats(state->room));
    fl_cuda_ask_kept(operation, &state->queries, fl_cuda_floats(rows * features_of(operation)));
    for (int list = 0; list < 3; list++) /* rows, targets and query_of_row */
        fl_cuda_post_expect(&engine->post, (size_t)rows * sizeof(int32_t));
    if (!operation->goes_back)
        return;
    fl_cuda_ask_kept(operation, &state->query_gradient, fl_cuda_floats(rows * features_of(operation)));
    if (node->layer.negatives > 0)
        plan_sampling(operation, state);
}

static void stage_candidates(scores_state *state, fl_cuda_post *post, const fl_sampler *negatives) {
    state->shared = negatives->count;
    state->candidates = state->table->count;
    const int64_t pitch = pitch_for(state->candidates);
    const fl_cuda_parcel item_parcel = fl_cuda_post_add(post, (size_t)pitch * sizeof(int32_t));
    const fl_cuda_parcel chance_parcel = fl_cuda_post_add(post, fl_cuda_floats(pitch));
    int32_t *items = item_parcel.host;
    float *log_chances = chance_parcel.host;
    for (int64_t i = 0; i < pitch; i++) {
        items[i] = i < state->candidates ? state->table->rows[i] : -1;
        log_chances[i] = items[i] < 0 ? 0 : negatives->log_chances[items[i]];
    }
    state->items = item_parcel.device;
    state->log_chances = chance_parcel.device;
}

static void stage(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    scores_state *state = operation->state;
    const fl_sessions *sessions = engine->pass->sessions;
    const fl_sampler *negatives = engine->pass->negatives;
    const size_t bytes = (size_t)sessions->rows * sizeof(int32_t);
    const fl_cuda_parcel rows = fl_cuda_post_add(&engine->post, bytes);
    const fl_cuda_parcel targets = fl_cuda_post_add(&engine->post, bytes);
    const fl_cuda_parcel query_of_row = fl_cuda_post_add(&engine->post, bytes);
    memset(query_of_row.host, -1, bytes);
    for (int64_t i = 0; negatives && i < negatives->count; i++)
        fl_cuda_table_use(state->table, negatives->items[i]);
    for (int32_t i = 0; i < sessions->query_count; i++) {
        const fl_query query = sessions->queries[i];
        ((int32_t *)rows.host)[i] = query.row;
        ((int32_t *)targets.host)[i] =
            negatives ? fl_cuda_table_use(state->table, query.target) : query.target;
        ((int32_t *)query_of_row.host)[query.row] = i;
    }
    state->rows = rows.device;
    state->targets = targets.device;
    state->query_of_row = query_of_row.device;
    state->candidates = state->shared = operation->node->layer.outputs;
    state->items = NULL;
    if (negatives)
        stage_candidates(state, &engine->post, negatives);
    const int64_t unknown = engine->pass->purpose == FL_TO_EVALUATE ? sessions->unknown_targets : 0;
    engine->totals.samples += engine->pass->purpose == FL_TO_PREDICT ? 0 : sessions->query_count + unknown;
    engine->totals.unknown += unknown;
}

/* Some of the queries, and what scores them. */
typedef struct {
    int64_t first;
    fl_cuda_matrix queries, weights, logits;
    const float *biases;
} slice;

/* Gathers the queries and the candidates, and gives a slice that comes before the first. */
static slice begin_slices(const fl_cuda_operation *operation, int64_t pitch) {
    fl_cuda_engine *engine = operation->engine;
    const scores_state *state = operation->state;
    const int64_t features = features_of(operation);
    const float *weights = fl_cuda_tensor(engine, state->weight),
                *biases = fl_cuda_tensor(engine, state->bias);
    fl_cuda_gather_rows(engine->main, fl_cuda_input(operation)->values, state->rows,
                        engine->pass->sessions->query_count, features, (fl_cuda_sink){state->queries, false});
    if (state->items) {
        fl_cuda_gather_rows(engine->main, weights, state->items, pitch, features,
                            (fl_cuda_sink){state->weights, false});
        fl_cuda_launch(engine->main, &fl_cuda_gather, fl_blocks_for(pitch),
                       &(fl_cuda_gather_arguments){biases, state->log_chances, state->items, state->biases,
                                                   (uint32_t)pitch, 1, false});
    }
    return (slice){.queries = fl_cuda_dense(NULL, 0, features),
                   .weights = fl_cuda_dense(state->items ? state->weights : weights, pitch, features),
                   .logits = fl_cuda_dense(state->logits, 0, pitch),
                   .biases = state->items ? state->biases : biases};
}

/* Moves on, and finds the slice's logits but for their biases. */
static bool next_slice(const fl_cuda_operation *operation, slice *part) {
    fl_cuda_engine *engine = operation->engine;
    const scores_state *state = operation->state;
    part->first += part->queries.rows;
    const int64_t left = engine->pass->sessions->query_count - part->first;
    if (left == 0)
        return false;
    if (part->first > 0 && fl_cuda_is_training(engine))
        fl_cuda_follow(engine->main, engine->side);
    part->queries.values = state->queries + part->first * part->queries.columns;
    part->queries.rows = part->logits.rows = FL_MIN(left, state->room / part->logits.pitch);
    fl_cuda_multiply(engine->main, part->queries, fl_cuda_transposed(part->weights),
                     (fl_cuda_sink){state->logits, false}, part->logits.pitch);
    return true;
}

/* In training, the logits' gradient takes their place. */
static void judge(const fl_cuda_operation *operation, const slice *part) {
    fl_cuda_engine *engine = operation->engine;
    const scores_state *state = operation->state;
    const bool trains = fl_cuda_is_training(engine);
    const fl_cuda_softmax_loss_arguments loss = {.logits = state->logits,
                                                 .bias = part->biases,
                                                 .targets = state->targets + part->first,
                                                 .gradient = trains ? state->logits : NULL,
                                                 .tallies = fl_cuda_tallies(engine, part->logits.rows),
                                                 .shared = (int32_t)state->shared,
                                                 .pitch = (int32_t)part->logits.pitch,
                                                 .scale = engine->pass->loss_weight,
                                                 .weight = 1,
                                                 .judgement = trains ? FL_JUDGE_NOTHING : FL_JUDGE_RANK};
    fl_cuda_launch(engine->main, &fl_cuda_softmax_loss, part->logits.rows, &loss);
}

static void predict(const fl_cuda_operation *operation, const slice *part) {
    fl_cuda_engine *engine = operation->engine;
    const scores_state *state = operation->state;
    const fl_cuda_finish_arguments finish = {
        .from = state->logits,
        .bias = part->biases,
        .to = state->logits,
        .tiling = fl_cuda_tile(1, part->logits.rows, state->candidates, false)};
    fl_cuda_launch(engine->main, &fl_cuda_finish, fl_tiling_blocks(finish.tiling), &finish);
    fl_cuda_post_fetch(&engine->post, engine->pass->logits + part->first * state->candidates, state->logits,
                       fl_cuda_floats(part->logits.rows * state->candidates));
}

static void forward(fl_cuda_operation *operation) {
    const int64_t items = operation->node->layer.outputs;
    const bool predicts = operation->engine->pass->purpose == FL_TO_PREDICT;
    for (slice part = begin_slices(operation, predicts ? items : pitch_for(items));
         next_slice(operation, &part);)
        (predicts ? predict : judge)(operation, &part);
}

static void scatter_candidates(const fl_cuda_operation *operation, const float *from, float *to,
                               int64_t width) {
    const scores_state *state = operation->state;
    const fl_cuda_scatter_arguments scatter = {.from = from,
                                               .rows = state->items,
                                               .to = to,
                                               .count = (uint32_t)(state->candidates * width),
                                               .width = (uint32_t)width};
    fl_cuda_launch(operation->engine->side, &fl_cuda_scatter, fl_blocks_for(scatter.count), &scatter);
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const scores_state *state = operation->state;
    const int64_t features = features_of(operation), pitch = pitch_for(state->candidates);
    const fl_cuda_sink input = fl_cuda_gradient_sink(engine, operation->inputs[0]);
    float *to_weights = fl_cuda_tensor_gradient(engine, state->weight);
    float *to_biases = fl_cuda_tensor_gradient(engine, state->bias);
    for (slice part = begin_slices(operation, pitch); next_slice(operation, &part);) {
        const bool adds = part.first > 0;
        judge(operation, &part);
        fl_cuda_multiply(engine->main, part.logits, part.weights,
                         (fl_cuda_sink){state->query_gradient + part.first * features, false}, features);
        fl_cuda_follow(engine->side, engine->main);
        fl_cuda_multiply(engine->side, fl_cuda_transposed(part.logits), part.queries,
                         (fl_cuda_sink){state->items ? state->weight_gradient : to_weights, adds}, features);
        fl_cuda_run_gate(engine->side, (fl_cuda_gate_arguments){.from = state->logits}, part.logits.rows,
                         pitch, (fl_cuda_sink){state->items ? state->bias_gradient : to_biases, adds});
    }
    fl_cuda_gather_rows(engine->main, state->query_gradient, state->query_of_row,
                        engine->pass->sessions->rows, features, input);
    if (!state->items)
        return;
    scatter_candidates(operation, state->weight_gradient, to_weights, features);
    fl_cuda_zero(engine->side, to_biases, fl_cuda_floats(operation->node->layer.outputs));
    scatter_candidates(operation, state->bias_gradient, to_biases, 1);
}

const fl_cuda_operation_type fl_cuda_scores_operation = {.match = match,
                                                         .plan = plan,
                                                         .stage = stage,
                                                         .forward = forward,
                                                         .backward = backward,
                                                         .state_size = sizeof(scores_state),
                                                         .is_loss = true};
