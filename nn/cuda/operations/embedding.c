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

static const fl_layer *last_layer(const fl_cuda_operation *operation) {
    return &fl_graph_output(operation->engine->graph)->layer;
}

static bool is_tied(const fl_cuda_operation *operation) {
    return last_layer(operation)->kind == FL_LAYER_SCORES && last_layer(operation)->tied;
}

/* One for each click, or several for each row of a table. */
static int32_t count_items(const fl_cuda_operation *operation) {
    return (int32_t)(fl_extent_size(fl_cuda_output_extent(operation)) / operation->node->layer.outputs);
}

static void plan(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    embedding_state *state = operation->state;
    const size_t count = (size_t)count_items(operation), items = (size_t)operation->node->layer.items;
    fl_cuda_post_expect(&engine->post, count * sizeof(int32_t));
    if (!operation->goes_back)
        return;
    fl_cuda_post_expect(&engine->post, count * sizeof(fl_link));
    if (!is_tied(operation) || last_layer(operation)->negatives > 0)
        state->table =
            fl_cuda_planes_add_table(&engine->planes, operation->node->first_tensor, &engine->memory);
    state->first_rows = fl_cuda_memory_host(&engine->memory, items, sizeof *state->first_rows);
    if (state->first_rows)
        memset(state->first_rows, -1, items * sizeof *state->first_rows);
}

/* Tied scores have been staged already, so a row that is in use has a gradient to add to. */
static void link_rows(const embedding_state *state, const int32_t *items, int32_t count, fl_link *links) {
    fl_cuda_link_rows(items, count, state->first_rows, links);
    for (int32_t i = 0; state->table && i < count; i++) {
        if (!links[i].is_first)
            continue;
        links[i].adds = state->table->places[items[i]] >= 0;
        fl_cuda_table_use(state->table, items[i]);
    }
}

static void stage(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    embedding_state *state = operation->state;
    const fl_batch_pass *pass = engine->pass;
    const int32_t *items = pass->sessions ? pass->sessions->items : pass->batch->items,
                  count = count_items(operation);
    state->items = fl_cuda_post_copy(&engine->post, items, (size_t)count * sizeof *items);
    if (!operation->goes_back || !fl_cuda_is_training(engine))
        return;
    const fl_cuda_parcel links = fl_cuda_post_add(&engine->post, (size_t)count * sizeof(fl_link));
    link_rows(state, items, count, links.host);
    state->links = links.device;
    if (state->table && fl_cuda_has_samples(engine))
        state->table->least = (int32_t)FL_MIN(count, operation->node->layer.items);
}

static void forward(fl_cuda_operation *operation) {
    const embedding_state *state = operation->state;
    fl_cuda_gather_rows(operation->engine->main,
                        fl_cuda_tensor(operation->engine, operation->node->first_tensor), state->items,
                        count_items(operation), operation->node->layer.outputs,
                        (fl_cuda_sink){fl_cuda_output(operation)->values, false});
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const embedding_state *state = operation->state;
    const fl_cuda_scatter_arguments scatter = {
        .from = fl_cuda_output(operation)->gradient,
        .rows = state->items,
        .links = state->links,
        .to = fl_cuda_tensor_gradient(engine, operation->node->first_tensor),
        .count = (uint32_t)fl_extent_size(fl_cuda_output_extent(operation)),
        .width = (uint32_t)operation->node->layer.outputs};
    if (is_tied(operation))
        fl_cuda_follow(engine->main, engine->side);
    fl_cuda_launch(engine->main, &fl_cuda_scatter, fl_blocks_for(scatter.count), &scatter);
}

const fl_cuda_operation_type fl_cuda_embedding_operation = {.match = match,
                                                            .plan = plan,
                                                            .stage = stage,
                                                            .forward = forward,
                                                            .backward = backward,
                                                            .state_size = sizeof(embedding_state)};
