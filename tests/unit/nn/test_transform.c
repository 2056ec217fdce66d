/* The gradient transform against the untransformed step. tests/e2e has the checks against the papers. */
#include "nn/private.h"
#include "nn/transform.h"
#include "trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define RATE 0.05
#define PULL 0.7

/* Convolutions and linear layers; then a full softmax, and a tied and sampled one. */
enum { SUBJECTS = 1 + TRIAL_RECOMMENDERS, MOST_TENSORS = 32 };

static trial make_subject(int index) {
    return index == 0 ? trial_of_cnn(2) : trial_of_gru4rec(trial_recommenders[index - 1], 1);
}

static float *draw_plane(const trial *subject) {
    fl_random random = fl_random_stream(1, "plane", 0, 0);
    float *values = calloc(subject->size, sizeof *values);
    for (size_t i = 0; i < subject->size; i++)
        values[i] = (float)(0.5 + fl_random_uniform(&random));
    return values;
}

static bool row_moved(const fl_tensor *tensor, const float *before, const float *after, int64_t index) {
    const int64_t width = tensor->size / tensor->shape[0], first = tensor->offset + index / width * width;
    for (int64_t i = first; i < first + width; i++)
        if (before[i] != after[i])
            return true;
    return false;
}

/* Weight decay makes the plain step move every row that it uses, and only those. */
static void check_step(const trial *subject, const char *path, fl_transform_settings transform) {
    fl_optimizer_settings optimizer = {.name = "sgd", .weight_decay = 0.01};
    fl_network *plain = trial_network(subject, path, 2, &optimizer);
    if (!plain)
        return;
    optimizer.transform = transform;
    fl_network *steered = trial_network(subject, path, 2, &optimizer);
    float *plane = draw_plane(subject);
    assert_ok((transform.offsets ? fl_transform_set_offsets : fl_transform_set_anchor)(steered, plane,
                                                                                       &test_error));
    trial_step(subject, plain, TRIAL_BATCH, RATE);
    trial_step(subject, steered, TRIAL_BATCH, RATE);
    float *unsteered = trial_weights(subject, plain), *found = trial_weights(subject, steered);
    const fl_layout *layout = &subject->graph->layout;
    for (size_t t = 0; t < layout->count; t++) {
        const fl_tensor *tensor = &layout->tensors[t];
        for (int64_t i = 0, at = tensor->offset; i < tensor->size; i++, at++) {
            const double start = subject->weights[at];
            const bool used = tensor->rank == 1 || row_moved(tensor, subject->weights, unsteered, i);
            const double term = transform.offsets ? plane[at] + (used ? 0 : optimizer.weight_decay * start)
                                : used            ? PULL * (start - plane[at])
                                                  : 0;
            assert_float_equal(found[at], unsteered[at] - (transform.exempt[t] ? 0 : RATE * term), 2e-6);
        }
    }
    free(unsteered);
    free(found);
    free(plane);
    fl_network_free(plain);
    fl_network_free(steered);
}

static void check_steps(fl_transform_settings transform) {
    for (int index = 0; index < SUBJECTS; index++) {
        trial subject = make_subject(index);
        assert_true(subject.graph->layout.count <= MOST_TENSORS);
        for (size_t parity = 0; parity < 2; parity++) {
            bool exempt[MOST_TENSORS];
            for (size_t t = 0; t < MOST_TENSORS; t++)
                exempt[t] = t % 2 == parity;
            transform.exempt = exempt;
            for (size_t path = 0; path < TRIAL_PATHS; path++)
                check_step(&subject, trial_paths[path], transform);
        }
        trial_free(&subject);
    }
}

TEST(the_pull_reaches_the_rows_that_a_step_uses) {
    check_steps((fl_transform_settings){.pull = PULL});
}

TEST(offsets_reach_every_row) {
    check_steps((fl_transform_settings){.offsets = true});
}

TEST(a_private_step_is_pulled_after_its_noise_and_clipping) {
    trial subject = make_subject(1);
    const fl_optimizer_settings optimizer = {.name = "sgd", .clip_value = 0.25, .transform.pull = PULL};
    const fl_network_settings settings = {.device = "cpu",
                                          .threads = 1,
                                          .max_batch = TRIAL_BATCH,
                                          .optimizer = &optimizer,
                                          .max_clicks = subject.max_clicks};
    fl_network *network;
    float *plane = draw_plane(&subject);
    assert_ok(fl_private_network_new(subject.graph, &settings, &network, &test_error));
    assert_ok(fl_network_set_weights(network, subject.weights, &test_error));
    assert_ok(fl_transform_set_anchor(network, plane, &test_error));
    assert_ok(fl_private_step(network, plane, 4, RATE, &test_error));
    float *found = trial_weights(&subject, network);
    for (size_t i = 0; i < subject.size; i++) {
        const double start = subject.weights[i];
        assert_float_equal(found[i], start - RATE * (fmin(plane[i] / 4, 0.25) + PULL * (start - plane[i])),
                           1e-6);
    }
    assert_rejected(fl_transform_set_offsets(network, plane, &test_error), "made without offsets");
    free(found);
    free(plane);
    fl_network_free(network);
    trial_free(&subject);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_pull_reaches_the_rows_that_a_step_uses),
        cmocka_unit_test(offsets_reach_every_row),
        cmocka_unit_test(a_private_step_is_pulled_after_its_noise_and_clipping),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
