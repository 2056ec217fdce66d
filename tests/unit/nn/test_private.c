/* DP-SGD's arithmetic against the ordinary step. tests/reference has the checks against Opacus. */
#include "nn/private.h"
#include "trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const fl_optimizer_settings keep_gradient = {.name = "sgd", .momentum = 0.5};

/* Convolutions with a head of two linear layers, in both orders of a row; then sessions. */
enum { SUBJECTS = 4 };

static trial make_subject(int index) {
    if (index < 2)
        return trial_of_cnn(2 + index);
    const trial_recommender sizes = {
        .items = 203, .embedding = 21, .hidden = 21, .layers = 2, .tied = index == 3, .longest = 30};
    return trial_of_gru4rec(sizes, 1);
}

static fl_network *private_network(const trial *subject, const char *path, int threads) {
    const fl_network_settings settings = {.device = "cpu",
                                          .threads = threads,
                                          .max_batch = TRIAL_BATCH,
                                          .optimizer = &keep_gradient,
                                          .max_clicks = subject->max_clicks,
                                          .cpu_path = path};
    fl_network *network;
    const fl_status status = fl_private_network_new(subject->graph, &settings, &network, &test_error);
    if (status == FL_INVALID && strstr(test_error.message, "this CPU cannot run"))
        return NULL;
    assert_ok(status);
    assert_ok(fl_network_set_weights(network, subject->weights, &test_error));
    return network;
}

static fl_batch example_of(const trial *subject, int64_t index) {
    fl_batch batch = trial_batch(subject, 1);
    for (int64_t i = 0; i < index; i++) {
        if (batch.lengths) {
            batch.items += *batch.lengths++;
        } else {
            batch.inputs += fl_shape_size(subject->graph->nodes[0].shape);
            batch.labels++;
        }
    }
    return batch;
}

/* An ordinary step on one example, with the optimiser's own clipping, finds its clipped gradient. */
static float *sum_one_by_one(const trial *subject, double clip) {
    fl_optimizer_settings optimizer = keep_gradient;
    optimizer.clip = clip;
    fl_network *network = trial_network(subject, "reference", 1, &optimizer);
    float *sum = calloc(subject->size, sizeof *sum);
    for (int64_t i = 0; i < TRIAL_BATCH; i++) {
        const fl_batch example = example_of(subject, i);
        assert_ok(fl_network_set_state(network, NULL, &test_error));
        assert_ok(fl_network_train(network, &example, 0, &test_error));
        float *gradient = trial_first_moment(subject, network);
        for (size_t k = 0; k < subject->size; k++)
            sum[k] += gradient[k] / TRIAL_BATCH;
        free(gradient);
    }
    fl_network_free(network);
    return sum;
}

TEST(the_sum_is_that_of_examples_clipped_one_by_one) {
    for (int index = 0; index < SUBJECTS; index++) {
        trial subject = make_subject(index);
        const fl_batch batch = trial_batch(&subject, TRIAL_BATCH);
        float *expected = sum_one_by_one(&subject, 0.3), *silence = calloc(subject.size, sizeof *silence);
        for (int path = 0; path < TRIAL_PATHS; path++) {
            fl_network *network = private_network(&subject, trial_paths[path], 1 + path % 2);
            if (!network)
                continue;
            assert_ok(fl_private_accumulate(network, &batch, 0.3, &test_error));
            trial_evaluate(&subject, network, 3); /* which leaves the sum alone */
            assert_ok(fl_private_step(network, silence, TRIAL_BATCH, 0, &test_error));
            float *actual = trial_first_moment(&subject, network);
            assert_true(trial_is_near(subject.graph, actual, expected));
            free(actual);
            fl_network_free(network);
        }
        free(expected);
        free(silence);
        trial_free(&subject);
    }
}

static void assert_step_is_noise_alone(const trial *subject, fl_network *network, const float *noise) {
    assert_ok(fl_network_set_state(network, NULL, &test_error));
    assert_ok(fl_private_step(network, noise, 1, 0, &test_error));
    float *gradient = trial_first_moment(subject, network);
    assert_memory_equal(gradient, noise, subject->size * sizeof *noise);
    free(gradient);
}

TEST(no_sum_outlasts_its_step_or_new_weights) {
    for (int index = 0; index < SUBJECTS; index++) {
        trial subject = make_subject(index);
        const fl_batch batch = trial_batch(&subject, TRIAL_BATCH);
        fl_network *network = private_network(&subject, NULL, 1);
        float *noise = calloc(subject.size, sizeof *noise);
        for (size_t i = 0; i < subject.size; i++)
            noise[i] = (float)(i + 1);
        assert_step_is_noise_alone(&subject, network, noise);
        assert_ok(fl_private_accumulate(network, &batch, 1, &test_error));
        assert_ok(fl_private_step(network, noise, 1, 0, &test_error));
        assert_step_is_noise_alone(&subject, network, noise);
        assert_ok(fl_private_accumulate(network, &batch, 1, &test_error));
        assert_ok(fl_network_set_weights(network, subject.weights, &test_error));
        assert_step_is_noise_alone(&subject, network, noise);
        free(noise);
        fl_network_free(network);
        trial_free(&subject);
    }
}

TEST(the_two_ways_to_train_do_not_mix) {
    trial subject = make_subject(0);
    const fl_batch batch = trial_batch(&subject, 2);
    fl_network *clipping = private_network(&subject, NULL, 1);
    fl_network *plain = trial_network(&subject, "portable", 1, &keep_gradient);
    assert_rejected(fl_network_train(clipping, &batch, 0.1, &test_error), "only on clipped gradients");
    assert_rejected(fl_private_accumulate(plain, &batch, 1, &test_error), "not made to train on clipped");
    assert_rejected(fl_private_step(plain, subject.weights, 1, 0.1, &test_error),
                    "not made to train on clipped");
    assert_rejected(fl_private_accumulate(clipping, &batch, NAN, &test_error), "the clip must be above 0");
    assert_rejected(fl_private_step(clipping, subject.weights, 0, 0.1, &test_error), "must be above 0");
    fl_network_free(clipping);
    fl_network_free(plain);
    trial_free(&subject);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sum_is_that_of_examples_clipped_one_by_one),
        cmocka_unit_test(no_sum_outlasts_its_step_or_new_weights),
        cmocka_unit_test(the_two_ways_to_train_do_not_mix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
