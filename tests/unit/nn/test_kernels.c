/* Gradients against finite differences, and the fast paths against the reference on random graphs. */
#include "trial.h"

#include "base/random.h"
#include "nn/models/models.h"

#include <math.h>
#include <stdlib.h>

static const fl_optimizer_settings with_momentum = {.name = "sgd", .momentum = 0.5};

/* The momentum after a first step is the gradient. */
static float *find_gradient(const trial *subject, fl_network *network, int64_t size) {
    trial_step(subject, network, size, 0);
    return trial_first_moment(subject, network);
}

/* The training loss after moving one tensor by `factor` times its gradient. */
static double loss_along(const trial *subject, fl_network *network, const fl_tensor *tensor,
                         const float *gradient, double factor) {
    assert_ok(fl_network_set_weights(network, subject->weights, &test_error));
    float *moved = trial_weights(subject, network);
    for (int64_t i = tensor->offset; i < tensor->offset + tensor->size; i++)
        moved[i] += (float)(factor * gradient[i]);
    assert_ok(fl_network_set_weights(network, moved, &test_error));
    free(moved);
    return trial_step(subject, network, TRIAL_BATCH, 0);
}

static double norm_of(const float *values, const fl_tensor *tensor) {
    double squares = 0;
    for (int64_t i = tensor->offset; i < tensor->offset + tensor->size; i++)
        squares += (double)values[i] * values[i];
    return sqrt(squares);
}

static void check_slopes(const trial *subject, fl_network *network, double step) {
    float *gradient = find_gradient(subject, network, TRIAL_BATCH);
    for (size_t t = 0; t < subject->graph->layout.count; t++) {
        const fl_tensor *tensor = &subject->graph->layout.tensors[t];
        const double norm = norm_of(gradient, tensor);
        const double rise = loss_along(subject, network, tensor, gradient, step / norm) -
                            loss_along(subject, network, tensor, gradient, -step / norm);
        if (!(fabs(rise / (2 * step) - norm) < 0.02 * norm))
            fail_msg("%s: %s has a slope of %g, not %g", fl_network_device(network), tensor->name,
                     rise / (2 * step), norm);
    }
    free(gradient);
}

static void check_slopes_on_every_path(trial subject, double step) {
    for (size_t path = 0; path < TRIAL_PATHS; path++) {
        fl_network *network = trial_network(&subject, trial_paths[path], 1, &with_momentum);
        if (network)
            check_slopes(&subject, network, step);
        fl_network_free(network);
    }
    trial_free(&subject);
}

/* The step is short enough to cross few kinks of ReLU and pooling, and long enough to outweigh rounding. */
TEST(the_loss_rises_along_each_gradient_by_its_norm) {
    for (int pool = 1; pool <= 3; pool++)
        check_slopes_on_every_path(trial_of_cnn(pool), 3e-4);
}

/* It has no kinks, and its gradients start small. */
TEST(a_recommenders_loss_rises_likewise_under_the_same_masks_and_negatives) {
    for (size_t i = 0; i < TRIAL_RECOMMENDERS; i++)
        check_slopes_on_every_path(trial_of_gru4rec(trial_recommenders[i], 1), 2e-2);
}

static int64_t draw(fl_random *random, int64_t least, int64_t most) {
    return least + (int64_t)fl_random_below(random, (uint64_t)(most - least + 1));
}

static void add_block(fl_graph *graph, const char *name, int64_t filters, fl_window window, int64_t pool) {
    const fl_layer convolution = {.kind = FL_LAYER_CONVOLUTION, .outputs = filters, .window = window};
    const fl_layer max_pool = {.kind = FL_LAYER_MAX_POOL, .window = {pool, pool, 0}};
    assert_ok(fl_graph_append(graph, name, convolution, &test_error));
    assert_ok(fl_model_add_relu(graph, &test_error));
    if (pool > 1)
        assert_ok(
            fl_model_add(graph, max_pool, &(size_t){fl_model_last(graph)}, 1, &test_error, "%s.pool", name));
}

static fl_graph *random_graph(fl_random *random) {
    fl_shape shape = {.channels = draw(random, 1, 10)};
    shape.height = draw(random, 7, 16);
    shape.width = draw(random, 7, 16);
    fl_graph *graph;
    assert_ok(fl_graph_new(shape, &graph, &test_error));
    const int64_t blocks = draw(random, 0, 2);
    for (int64_t i = 0; i < blocks; i++) {
        const int64_t kernel = draw(random, 0, 1) ? 5 : draw(random, 1, 4), filters = draw(random, 1, 36);
        const int64_t padding = draw(random, i * (kernel / 2), kernel - 1), pool = draw(random, 0, 4) ? 2 : 1;
        if (FL_MIN(fl_graph_output(graph)->shape.height, fl_graph_output(graph)->shape.width) > 1)
            add_block(graph, i ? "second" : "first", filters, (fl_window){kernel, 1, padding}, pool);
    }
    assert_ok(fl_model_add_hidden(graph, "hidden", draw(random, 1, 90), &test_error));
    assert_ok(fl_model_add_linear(graph, "last", draw(random, 2, 20), &test_error));
    return graph;
}

static void check_against_reference(trial subject, int64_t size, fl_random *random, uint64_t seed) {
    fl_network *reference = trial_network(&subject, trial_paths[0], 1, &with_momentum);
    const double loss = trial_loss(&subject, reference, size);
    float *expected = find_gradient(&subject, reference, size);
    for (size_t path = 1; path < TRIAL_PATHS; path++) {
        fl_network *network =
            trial_network(&subject, trial_paths[path], (int)draw(random, 1, 3), &with_momentum);
        if (!network)
            continue;
        assert_true(fabs(trial_loss(&subject, network, size) - loss) < 1e-6 * loss);
        float *difference = find_gradient(&subject, network, size);
        for (size_t i = 0; i < subject.size; i++)
            difference[i] -= expected[i];
        for (size_t t = 0; t < subject.graph->layout.count; t++) {
            const fl_tensor *tensor = &subject.graph->layout.tensors[t];
            if (!(norm_of(difference, tensor) <= 2e-5 * norm_of(expected, tensor)))
                fail_msg("seed %d, %s: %s differs", (int)seed, fl_network_device(network), tensor->name);
        }
        free(difference);
        fl_network_free(network);
    }
    free(expected);
    fl_network_free(reference);
    trial_free(&subject);
}

TEST(fast_paths_match_the_reference_on_random_graphs) {
    for (uint64_t seed = 0; seed < 60; seed++) {
        fl_random random = fl_random_stream(seed, "graph", 0, 0);
        const trial subject = trial_of_graph(random_graph(&random), seed);
        check_against_reference(subject, draw(&random, 1, TRIAL_BATCH), &random, seed);
    }
}

TEST(fast_paths_match_the_reference_on_random_recommenders) {
    for (uint64_t seed = 0; seed < 48; seed++) {
        fl_random random = fl_random_stream(seed, "recommender", 0, 0);
        trial_recommender given = {.hidden = 1 + (int64_t)seed, .tied = seed % 3 == 0};
        given.items = draw(&random, 2, 400);
        given.embedding = given.tied ? given.hidden : draw(&random, 1, 40);
        given.layers = draw(&random, 1, 2);
        given.negatives = draw(&random, 0, 1) ? draw(&random, 1, 250) : 0;
        given.dropout = 0.2 * (double)draw(&random, 0, 1);
        given.longest = (int32_t)draw(&random, 2, 24);
        check_against_reference(trial_of_gru4rec(given, seed), draw(&random, 1, TRIAL_BATCH), &random, seed);
    }
}

/* The odds of so many items are kept for fewer queries than the first two sessions have. */
TEST(fast_paths_match_the_reference_on_a_large_vocabulary) {
    fl_random random = fl_random_stream(0, "threads", 0, 0);
    const trial_recommender given = {
        .items = 110000, .embedding = 2, .hidden = 2, .layers = 1, .tied = true, .longest = 75};
    check_against_reference(trial_of_gru4rec(given, 0), 2, &random, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_loss_rises_along_each_gradient_by_its_norm),
        cmocka_unit_test(fast_paths_match_the_reference_on_random_graphs),
        cmocka_unit_test(a_recommenders_loss_rises_likewise_under_the_same_masks_and_negatives),
        cmocka_unit_test(fast_paths_match_the_reference_on_random_recommenders),
        cmocka_unit_test(fast_paths_match_the_reference_on_a_large_vocabulary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
