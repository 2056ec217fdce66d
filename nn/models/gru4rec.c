/* Next-click prediction: an item embedding, a stack of GRU layers, and a score for every item. */
#include "base/text.h"
#include "nn/models/models.h"
#include "nn/sampler.h"

#include <inttypes.h>

enum { EMBEDDING, HIDDEN, LAYERS, DROPOUT, TIED, NEGATIVES };

static fl_status build(fl_graph *graph, const fl_model_value *values, int64_t classes, fl_error *error) {
    const fl_layer embedding = {
        .kind = FL_LAYER_EMBEDDING, .outputs = values[EMBEDDING].whole, .items = classes};
    FL_TRY(fl_graph_append(graph, "embedding", embedding, error));
    FL_TRY(fl_model_add_dropout(graph, values[DROPOUT].number, error));
    for (int64_t level = 0; level < values[LAYERS].whole; level++) {
        const fl_layer gru = {.kind = FL_LAYER_GRU, .outputs = values[HIDDEN].whole, .level = level};
        char name[FL_MAX_NODE_NAME + 1];
        fl_format(name, sizeof name, "gru.%" PRId64, level);
        FL_TRY(fl_graph_append(graph, name, gru, error));
        FL_TRY(fl_model_add_dropout(graph, values[DROPOUT].number, error));
    }
    const fl_layer scores = {.kind = FL_LAYER_SCORES,
                             .outputs = classes,
                             .negatives = values[NEGATIVES].whole,
                             .tied = values[TIED].whole != 0};
    return fl_graph_append(graph, "output", scores, error);
}

const fl_model_type fl_gru4rec_model = {
    .name = "gru4rec",
    .sample_kind = FL_SAMPLE_SESSION,
    .options = {[EMBEDDING] = {"embedding", FL_RANGE_SIZE, 100, 4096},
                [HIDDEN] = {"hidden", FL_RANGE_SIZE, 100, 4096},
                [LAYERS] = {"layers", FL_RANGE_SIZE, 1, 16},
                [DROPOUT] = {"dropout", FL_RANGE_FRACTION, 0, 1},
                [TIED] = {"tied", FL_RANGE_COUNT, 0, 1},
                [NEGATIVES] = {"negatives", FL_RANGE_COUNT, 0, FL_MAX_NEGATIVES}},
    .build = build,
};
