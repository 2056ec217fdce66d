#include "trial.h"

#include <math.h>

static fl_status build(const char *name, int64_t side, const char *option, double value, fl_graph **graph) {
    const fl_model_option given = {option, value};
    const fl_model_spec spec = {name, 1, side, side, 10, &given, option != NULL};
    return fl_model_build(&spec, graph, &test_error);
}

static int64_t count_parameters(const char *name, const char *option, double value) {
    fl_graph *graph;
    assert_ok(build(name, 28, option, value, &graph));
    const int64_t size = fl_graph_layout(graph)->size;
    fl_graph_free(graph);
    return size;
}

TEST(models_have_their_published_parameter_counts) {
    assert_int_equal(count_parameters("mnist_cnn", NULL, 0), 1663370);
    assert_int_equal(count_parameters("lenet", NULL, 0), 33580);
    assert_int_equal(count_parameters("mnist_mlp", NULL, 0), 199210);
    assert_int_equal(count_parameters("mnist_softmax", NULL, 0), 7850);

    /* Two tables and a bias for 10 items, and for each level two 300 x 100 matrices with their biases. */
    assert_int_equal(count_parameters("gru4rec", NULL, 0), 2010 + 60600);
    assert_int_equal(count_parameters("gru4rec", "tied", 1), 1010 + 60600);
    assert_int_equal(count_parameters("gru4rec", "layers", 3), 2010 + 3 * 60600);
}

TEST(counts_past_32_bits_are_exact) {
    const int64_t hidden = 70000;
    assert_int_equal(count_parameters("mnist_mlp", "hidden", (double)hidden),
                     785 * hidden + (hidden + 1) * hidden + (hidden + 1) * 10);
}

TEST(a_bad_model_is_refused_with_its_cause) {
    fl_graph *graph;
    assert_rejected(build("mnist_cn", 28, NULL, 0, &graph), "did you mean \"mnist_cnn\"");
    assert_rejected(build("transformer", 28, NULL, 0, &graph), "mnist_cnn, lenet");
    assert_rejected(build("mnist_mlp", 28, "hiden", 5, &graph), "did you mean \"hidden\"");
    assert_rejected(build("mnist_softmax", 28, "hidden", 5, &graph), "there are none");
    assert_rejected(build("mnist_mlp", 28, "hidden", 0, &graph), "whole number");
    assert_rejected(build("mnist_mlp", 28, "hidden", 2.5, &graph), "whole number");
    assert_rejected(build("mnist_mlp", 28, "hidden", NAN, &graph), "whole number");
    assert_rejected(build("mnist_mlp", 28, "hidden", 1e6, &graph), "layer fc2");
    assert_rejected(build("lenet", 12, NULL, 0, &graph), "layer conv2: an input of 20x4x4 is too small");
    assert_rejected(build("lenet", 0, NULL, 0, &graph), "input");
    assert_rejected(build("lenet", INT64_MAX, NULL, 0, &graph), "input");
    assert_null(graph);
}

TEST(a_bad_recommender_is_refused_with_its_cause) {
    fl_graph *graph;
    assert_rejected(build("gru4rec", 0, "dropout", 1, &graph), "at least 0 and below 1");
    assert_rejected(build("gru4rec", 0, "dropout", NAN, &graph), "at least 0 and below 1");
    assert_rejected(build("gru4rec", 0, "tied", 2, &graph), "from 0 to 1");
    assert_rejected(build("gru4rec", 0, "negatives", -1, &graph), "whole number from 0");
    assert_rejected(build("gru4rec", 0, "layers", 0, &graph), "whole number from 1");
    const fl_model_option options[] = {{"tied", 1}, {"hidden", 64}};
    fl_model_spec spec = {"gru4rec", 0, 0, 0, 10, options, FL_COUNT(options)};
    assert_rejected(fl_model_build(&spec, &graph, &test_error), "one size, not 100 and 64");
    spec.classes = INT64_MAX;
    assert_rejected(fl_model_build(&spec, &graph, &test_error), "layer embedding");
}

TEST(a_model_says_what_it_takes) {
    fl_sample_kind kind;
    assert_ok(fl_model_sample_kind("gru4rec", &kind, &test_error));
    assert_int_equal(kind, FL_SAMPLE_SESSION);
    assert_ok(fl_model_sample_kind("lenet", &kind, &test_error));
    assert_int_equal(kind, FL_SAMPLE_IMAGE);
    assert_rejected(fl_model_sample_kind("gru4rek", &kind, &test_error), "did you mean \"gru4rec\"");
}

static void assert_cannot_append(fl_graph *graph, fl_layer_kind kind, const char *words) {
    const fl_layer layer = {.kind = kind, .outputs = 3, .items = 3};
    assert_rejected(fl_graph_append(graph, "late", layer, &test_error), words);
    fl_graph_free(graph);
}

TEST(layers_for_sessions_are_refused_out_of_their_place) {
    fl_graph *graph;
    assert_ok(build("lenet", 28, NULL, 0, &graph));
    assert_cannot_append(graph, FL_LAYER_SCORES, "needs sessions");
    assert_ok(build("gru4rec", 0, NULL, 0, &graph));
    assert_cannot_append(graph, FL_LAYER_RELU, "follow the scores");
    assert_ok(fl_graph_new_for_sessions(&graph, &test_error));
    fl_network *network;
    assert_rejected(
        fl_network_new(graph,
                       &(fl_network_settings){.device = "cpu", .threads = 1, .max_batch = 1, .max_clicks = 2},
                       &network, &test_error),
        "must end in scores");
    assert_cannot_append(graph, FL_LAYER_GRU, "embedding, as its first layer");
}

TEST(nodes_name_their_inputs) {
    const fl_layer linear = {.kind = FL_LAYER_LINEAR, .outputs = 3};
    const char *input = "input", *absent = "later";
    fl_graph *graph;
    assert_ok(fl_graph_new((fl_shape){2, 4, 5}, &graph, &test_error));
    assert_ok(fl_graph_add(graph, "left", linear, &input, 1, &test_error));
    assert_ok(fl_graph_add(graph, "right", linear, &input, 1, &test_error));
    assert_int_equal(fl_layout_find(fl_graph_layout(graph), "right.weight")->shape[1], 40);

    fl_network *network;
    assert_rejected(fl_network_new(graph,
                                   &(fl_network_settings){.device = "cpu", .threads = 1, .max_batch = 1},
                                   &network, &test_error),
                    "layer left: no layer reads it");
    assert_rejected(fl_graph_add(graph, "left", linear, &input, 1, &test_error), "another layer");
    assert_rejected(fl_graph_add(graph, "last", linear, &absent, 1, &test_error), "named later");
    fl_graph_free(graph);
}

static trial seeded_lenet(uint64_t seed) {
    fl_graph *graph;
    assert_ok(build("lenet", 28, NULL, 0, &graph));
    return trial_of_graph(graph, seed);
}

TEST(starting_weights_follow_the_seed_and_are_uniform_within_the_fan_in_bound) {
    trial first = seeded_lenet(7), again = seeded_lenet(7), other = seeded_lenet(8);
    assert_memory_equal(first.weights, again.weights, first.size * sizeof(float));
    assert_memory_not_equal(first.weights, other.weights, first.size * sizeof(float));
    const double fan_ins[] = {25, 500, 800};
    for (size_t t = 0; t < 2 * FL_COUNT(fan_ins); t++) {
        const fl_tensor *tensor = &first.graph->layout.tensors[t];
        const double count = (double)tensor->size;
        double sum = 0, squares = 0;
        for (int64_t i = 0; i < tensor->size; i++) {
            const double unit = first.weights[tensor->offset + i] * sqrt(fan_ins[t / 2]);
            assert_true(fabs(unit) <= 1 + 1e-6);
            sum += unit;
            squares += unit * unit;
        }
        /* Three standard errors of the mean and mean square of a uniform distribution on [-1, 1]. */
        assert_true(fabs(sum / count) < 3 * sqrt(1.0 / 3 / count));
        assert_true(fabs(squares / count - 1.0 / 3) < 3 * sqrt(4.0 / 45 / count));
    }
    trial_free(&first);
    trial_free(&again);
    trial_free(&other);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(models_have_their_published_parameter_counts),
        cmocka_unit_test(counts_past_32_bits_are_exact),
        cmocka_unit_test(a_bad_model_is_refused_with_its_cause),
        cmocka_unit_test(a_bad_recommender_is_refused_with_its_cause),
        cmocka_unit_test(a_model_says_what_it_takes),
        cmocka_unit_test(layers_for_sessions_are_refused_out_of_their_place),
        cmocka_unit_test(nodes_name_their_inputs),
        cmocka_unit_test(starting_weights_follow_the_seed_and_are_uniform_within_the_fan_in_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
