#include "training.h"

#include "base/text.h"

#include <stdlib.h>

fl_status fl_plugin_load(const fl_plugin **plugin, __attribute__((unused)) fl_error *error) {
    *plugin = &fl_cuda_plugin;
    return FL_OK;
}

fl_status fl_driver_probe(__attribute__((unused)) fl_error *error) {
    return FL_OK;
}

static const fl_model_option wide[] = {{"embedding", 8}, {"hidden", 160}};
static const fl_model_option small[] = {{"short_side", 32}, {"long_side", SIDE}, {"channels", 8},
                                        {"pyramid", 8},     {"hidden", 8},       {"region_samples", 4}};

const float blank[BATCH * 3 * SIDE * SIDE] = {0};
const int32_t labels[BATCH] = {3, 1, 4, 1};
const fl_model_spec lenet = {.name = "lenet", .channels = 1, .height = 28, .width = 28, .classes = 10};
const fl_model_spec wide_gru = {
    .name = "gru4rec", .classes = 10, .options = wide, .option_count = FL_COUNT(wide)};
const fl_model_spec detector = {
    .name = "faster_rcnn_tiny", .classes = 2, .options = small, .option_count = FL_COUNT(small)};
const fl_optimizer_settings sgd = {.name = "sgd"};

fl_graph *graph;
fl_network *network;
fl_double_counts before;

void start_graph(int64_t max_batch, bool tf32, fl_optimizer_settings optimizer) {
    fl_network_settings settings = {.device = "cuda",
                                    .threads = 1,
                                    .max_batch = max_batch,
                                    .optimizer = &optimizer,
                                    .max_clicks = 16,
                                    .tf32 = tf32,
                                    .deterministic = true};
    assert_ok(fl_network_new(graph, &settings, &network, &test_error));
    float *weights = calloc((size_t)fl_graph_layout(graph)->size, sizeof *weights);
    assert_non_null(weights);
    fl_graph_initialise(graph, 1, weights);
    assert_ok(fl_network_set_weights(network, weights, &test_error));
    free(weights);
    before = fl_double_count();
}

void start(fl_model_spec spec, fl_optimizer_settings optimizer) {
    assert_ok(fl_model_build(&spec, &graph, &test_error));
    start_graph(BATCH, false, optimizer);
}

void train(const fl_batch *batches, int count, int steps) {
    for (int step = 0; step < steps; step++)
        assert_ok(fl_network_train(network, &batches[step % count], 1e-3 / (1 + step), &test_error));
}

void finish(int64_t samples) {
    fl_totals totals;
    assert_ok(fl_network_take_totals(network, &totals, &test_error));
    assert_int_equal(totals.samples, samples);
    assert_true(totals.loss > 0);
    assert_int_equal(SPENT(pageable_bytes), 0);
    fl_network_free(network);
    fl_graph_free(graph);
}
