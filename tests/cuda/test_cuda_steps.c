/* What the CUDA back end costs and leaves behind, by the double's counts. The back end is linked in, not
 * loaded. */
#include "base/text.h"
#include "nn/plugin.h"
#include "tests/cuda/double/double.h"
#include "tests/support/check.h"

#include <stdlib.h>
#include <string.h>

fl_status fl_plugin_load(const fl_plugin **plugin, __attribute__((unused)) fl_error *error) {
    *plugin = &fl_cuda_plugin;
    return FL_OK;
}

fl_status fl_driver_probe(__attribute__((unused)) fl_error *error) {
    return FL_OK;
}

enum { BATCH = 4, DIGIT = 28 * 28, SIDE = 64, STEPS = 12 };

static const float blank[BATCH * 3 * SIDE * SIDE];
static const int32_t labels[BATCH] = {3, 1, 4, 1};

static fl_graph *graph;
static fl_network *network;
static fl_double_counts before;

#define SPENT(name) (fl_double_count().name - before.name)

static void start(fl_model_spec spec, fl_optimizer_settings optimizer) {
    fl_network_settings settings = {.device = "cuda",
                                    .threads = 1,
                                    .max_batch = BATCH,
                                    .optimizer = &optimizer,
                                    .max_clicks = 16,
                                    .deterministic = true};
    assert_ok(fl_model_build(&spec, &graph, &test_error));
    assert_ok(fl_network_new(graph, &settings, &network, &test_error));
    float *weights = calloc((size_t)fl_graph_layout(graph)->size, sizeof *weights);
    assert_non_null(weights);
    fl_graph_initialise(graph, 1, weights);
    assert_ok(fl_network_set_weights(network, weights, &test_error));
    free(weights);
    before = fl_double_count();
}

/* Each step has another rate, as under a schedule. */
static void train(const fl_batch *batches, int count, int steps) {
    for (int step = 0; step < steps; step++)
        assert_ok(fl_network_train(network, &batches[step % count], 1e-3 / (1 + step), &test_error));
}

static void finish(int64_t samples) {
    fl_totals totals;
    assert_ok(fl_network_take_totals(network, &totals, &test_error));
    assert_int_equal(totals.samples, samples);
    assert_true(totals.loss > 0);
    assert_int_equal(SPENT(pageable_bytes), 0);
    fl_network_free(network);
    fl_graph_free(graph);
}

static const fl_model_spec lenet = {.name = "lenet", .channels = 1, .height = 28, .width = 28, .classes = 10};
static const fl_model_option small[] = {{"short_side", 32}, {"long_side", SIDE}, {"channels", 8},
                                        {"pyramid", 8},     {"hidden", 8},       {"region_samples", 4}};
static const fl_model_spec detector = {
    .name = "faster_rcnn_tiny", .classes = 2, .options = small, .option_count = FL_COUNT(small)};
static const fl_optimizer_settings sgd = {.name = "sgd"};

TEST(a_step_of_fixed_shape_is_one_graph_and_never_leaves_the_device_idle) {
    const fl_optimizer_settings optimizers[] = {
        sgd, {.name = "adam", .beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-8, .clip = 1}};
    const fl_batch batch = {.size = BATCH, .inputs = blank, .labels = labels};
    for (size_t i = 0; i < FL_COUNT(optimizers); i++) {
        start(lenet, optimizers[i]);
        train(&batch, 1, STEPS);
        assert_int_equal(SPENT(allocations), 0);
        before = fl_double_count();
        train(&batch, 1, STEPS);
        assert_int_equal(SPENT(allocations) + SPENT(searches) + SPENT(captures), 0);
        assert_int_equal(SPENT(stalls) + SPENT(bytes_to_host), 0);
        assert_int_equal(SPENT(replays), STEPS);
        assert_in_range(SPENT(launches), STEPS, 2 * STEPS); /* the graph, and the copy of its batch */
        finish(2 * STEPS * BATCH);
    }
    assert_int_equal(fl_double_count().live_objects, 0);
}

TEST(resident_images_are_not_sent_again) {
    static const uint8_t pixels[8 * DIGIT];
    fl_device device;
    fl_resident resident;
    assert_ok(fl_device_choose("cuda", 0, &device, &test_error));
    assert_true(fl_resident_make(&device, pixels, 8, DIGIT, &resident));
    start(lenet, sgd);
    train(
        &(fl_batch){
            .size = BATCH, .resident = &resident, .indices = (uint32_t[]){7, 0, 2, 2}, .labels = labels},
        1, STEPS);
    assert_in_range(SPENT(bytes_to_device), 1, STEPS * BATCH * DIGIT / 2);
    finish(STEPS * BATCH);
    fl_resident_free(&resident);
    assert_int_equal(fl_double_count().live_objects, 0);
}

TEST(steps_on_sessions_neither_allocate_nor_stall) {
    static const int32_t items[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 8, 7, 6, 5, 4, 3, 2};
    const fl_model_option options[] = {{"embedding", 8}, {"hidden", 8}};
    const fl_batch batches[] = {{.size = 1, .lengths = (int32_t[]){2}, .items = items},
                                {.size = 4, .lengths = (int32_t[]){2, 9, 2, 3}, .items = items},
                                {.size = 1, .lengths = (int32_t[]){16}, .items = items}};
    start(
        (fl_model_spec){
            .name = "gru4rec", .classes = 10, .options = options, .option_count = FL_COUNT(options)},
        sgd);
    train(batches, 3, STEPS);
    assert_int_equal(SPENT(allocations), 0);
    assert_int_equal(SPENT(stalls), 0);
    finish(STEPS / 3 * (1 + 12 + 15));
    assert_int_equal(fl_double_count().live_objects, 0);
}

TEST(a_detector_chooses_algorithms_once_for_each_shape_and_allocates_nothing) {
    const fl_scene scene = {
        .height = 32, .width = 32, .object_count = 1, .objects = &(fl_object){.box = {4, 4, 24, 28}}};
    const fl_batch batches[] = {{.size = 1, .inputs = blank, .scenes = &scene, .height = 32, .width = SIDE},
                                {.size = 1, .inputs = blank, .scenes = &scene, .height = SIDE, .width = 32}};
    int64_t searches = fl_double_count().searches;
    start(detector, sgd);
    train(batches, 2, 2);
    assert_true(fl_double_count().searches > searches);
    searches = fl_double_count().searches;
    train(batches, 2, 4);
    assert_int_equal(fl_double_count().searches, searches);
    assert_int_equal(SPENT(allocations), 0);
    assert_in_range(SPENT(stalls), 0, 6); /* for the proposals, which the host picks */
    finish(6);
    assert_int_equal(fl_double_count().live_objects, 0);
}

TEST(any_allocation_may_fail_and_leaves_nothing_behind) {
    const fl_model_option wide[] = {{"embedding", 8}, {"hidden", 160}};
    const fl_model_spec specs[] = {
        lenet, {.name = "gru4rec", .classes = 10, .options = wide, .option_count = FL_COUNT(wide)}, detector};
    const fl_network_settings settings = {
        .device = "cuda", .threads = 1, .max_batch = 1, .optimizer = &sgd, .max_clicks = 16};
    for (size_t i = 0; i < FL_COUNT(specs); i++) {
        assert_ok(fl_model_build(&specs[i], &graph, &test_error));
        before = fl_double_count();
        assert_ok(fl_network_new(graph, &settings, &network, &test_error));
        fl_network_free(network);
        const int64_t allocations = SPENT(allocations);
        assert_true(allocations > 10);
        for (int64_t after = 0; after < allocations; after++) {
            fl_double_fail_allocation(after);
            assert_int_not_equal(fl_network_new(graph, &settings, &network, &test_error), FL_OK);
            assert_non_null(strstr(test_error.message, " MiB"));
            assert_int_equal(fl_double_count().live_objects, 0);
        }
        fl_graph_free(graph);
    }
}

int main(void) {
    unsetenv("CUDA_VISIBLE_DEVICES");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_of_fixed_shape_is_one_graph_and_never_leaves_the_device_idle),
        cmocka_unit_test(resident_images_are_not_sent_again),
        cmocka_unit_test(steps_on_sessions_neither_allocate_nor_stall),
        cmocka_unit_test(a_detector_chooses_algorithms_once_for_each_shape_and_allocates_nothing),
        cmocka_unit_test(any_allocation_may_fail_and_leaves_nothing_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
