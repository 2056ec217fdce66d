#include "nn/cuda/kernels/moves.h"
#include "nn/cuda/operations/operations.h"

#include <string.h>

typedef struct {
    fl_cuda_table *table; /* NULL where a full softmax shares the weight, and so gives every row a gradient */
    int32_t *first_rows;  /* by item: working memory for fl_cuda_link_rows */
    const int32_t *items;
    const fl_link *links;
} embedding_state;

static bool match(fl_cuda_operation *operation) {
    return operation->node->layer.kind == FL_LAYER_EMBEDDING;
}

static const fl_layer *scores_of(const fl_cuda_operation *operation) {
    return &fl_graph_output(operation->engine->graph)->layer;
}

static void plan(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    embedding_state *state = operation->state;
    const size_t rows = (size_t)engine->settings.max_batch, items = (size_t)operation->node->layer.items;
    fl_cuda_post_expect(&engine->post, rows * sizeof(int32_t));
    if (!operation->goes_back)
        return;
    fl_cuda_post_expect(&engine->post, rows * sizeof(fl_link));
    if (!scores_of(operation)->tied || scores_of(operation)->negatives > 0)
        state->table = fl_cuda_planes_add_table(&engine->planes, FL_EMBEDDING_TENSOR, &engine->memory);
    state->first_rows = fl_cuda_memory_host(&engine->memory, items, sizeof *state->first_rows);
    if (state->first_rows)
        memset(state->first_rows, -1, items * sizeof *state->first_rows);
}

/* Tied scores have been staged already, so a row that is in use has a gradient to add to. */
static void link_rows(const embedding_state *state, const fl_sessions *sessions, fl_link *links) {
    fl_cuda_link_rows(sessions->items, (int32_t)sessions->rows, state->first_rows, links);
    for (int32_t row = 0; state->table && row < sessions->rows; row++) {
        if (!links[row].is_first)
            continue;
        links[row].adds = state->table->places[sessions->items[row]] >= 0;
        fl_cuda_table_use(state->table, sessions->items[row]);
    }
}

static void stage(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    embedding_state *state = operation->state;
    const fl_sessions *sessions = engine->pass->sessions;
    state->items =
        fl_cuda_post_copy(&engine->post, sessions->items, (size_t)sessions->rows * sizeof(int32_t));
    if (!operation->goes_back || !fl_cuda_is_training(engine))
        return;
    const fl_cuda_parcel links = fl_cuda_post_add(&engine->post, (size_t)sessions->rows * sizeof(fl_link));
    link_rows(state, sessions, links.host);
    state->links = links.device;
}

static void forward(fl_cuda_operation *operation) {
    const embedding_state *state = operation->state;
    const fl_extent extent = fl_cuda_output_extent(operation);
    fl_cuda_gather_rows(operation->engine->main, fl_cuda_tensor(operation->engine, FL_EMBEDDING_TENSOR),
                        state->items, extent.rows, extent.shape.channels,
                        (fl_cuda_sink){fl_cuda_output(operation)->values, false});
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const embedding_state *state = operation->state;
    const fl_extent extent = fl_cuda_output_extent(operation);
    const fl_cuda_scatter_arguments scatter = {.from = fl_cuda_output(operation)->gradient,
                                               .rows = state->items,
                                               .links = state->links,
                                               .to = fl_cuda_tensor_gradient(engine, FL_EMBEDDING_TENSOR),
                                               .count = (uint32_t)fl_extent_size(extent),
                                               .width = (uint32_t)extent.shape.channels};
    if (scores_of(operation)->tied)
        fl_cuda_follow(engine->main, engine->side);
    fl_cuda_launch(engine->main, &fl_cuda_scatter, fl_blocks_for(scatter.count), &scatter);
}

const fl_cuda_operation_type fl_cuda_embedding_operation = {.match = match,
                                                            .plan = plan,
                                                            .stage = stage,
                                                            .forward = forward,
                                                            .backward = backward,
                                                            .state_size = sizeof(embedding_state)};
