/* Next-click prediction: an item embedding, a stack of GRU layers, and a score for every item. */
#include "nn/models/models.h"
#include "nn/sampler.h"

enum { EMBEDDING, HIDDEN, LAYERS, DROPOUT, TIED, NEGATIVES };

static fl_status describe(const fl_model_value *values, const fl_description_data *data, fl_graph **graph,
                          fl_error *error) {
    const fl_value dropout = FL_LAYER("dropout", FL_NUMBER("rate", values[DROPOUT].number));
    const fl_value layers[] = {
        FL_LAYER("embedding", FL_TEXT("name", "embedding"), FL_NUMBER("outputs", values[EMBEDDING].whole)),
        dropout,
        FL_LAYER("gru", FL_TEXT("name", "gru"), FL_NUMBER("outputs", values[HIDDEN].whole),
                 FL_NUMBER("layers", values[LAYERS].whole), FL_NUMBER("dropout", values[DROPOUT].number)),
        dropout,
        FL_LAYER("scores", FL_TEXT("name", "output"), FL_NUMBER("tied", values[TIED].whole),
                 FL_NUMBER("negatives", values[NEGATIVES].whole))};
    return fl_model_describe(layers, FL_COUNT(layers), data, graph, error);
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
    .describe = describe,
};
