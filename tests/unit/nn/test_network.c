/* What network.h promises, whatever the numbers: repeatability, isolation, and clear refusals. */
#include "trial.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

typedef struct {
    const trial *subject;
    fl_network *network;
    fl_status status;
    fl_error error;
} runner;

/* Takes a few steps of different sizes. Any thread may run it. */
static void *take_steps(void *context) {
    runner *self = context;
    const int64_t sizes[] = {3, TRIAL_BATCH, 1};
    fl_network_seed(self->network, fl_random_stream(1, "steps", 0, 0));
    for (size_t i = 0; i < FL_COUNT(sizes) && self->status == FL_OK; i++) {
        const fl_batch batch = trial_batch(self->subject, sizes[i]);
        self->status = fl_network_train(self->network, &batch, 0.01, &self->error);
    }
    return NULL;
}

static void train(const trial *subject, fl_network *network) {
    runner self = {.subject = subject, .network = network};
    take_steps(&self);
    assert_ok(self.status);
}

/* Fused and unfused convolutions, and then the recommenders. */
enum { IMAGE_TRIALS = 2, ALL_TRIALS = IMAGE_TRIALS + TRIAL_RECOMMENDERS };

static trial numbered_trial(int index) {
    return index < IMAGE_TRIALS ? trial_of_cnn(2 + index)
                                : trial_of_gru4rec(trial_recommenders[index - IMAGE_TRIALS], 1);
}

/* Gives the check two new, equal networks on two threads: each trial, each fast path, and each optimiser. The
 * second is planned for more clicks. */
static void for_each_pair(int trials,
                          void (*check)(const trial *subject, fl_network *one, fl_network *other)) {
    for (int index = 0; index < trials; index++) {
        trial subject = numbered_trial(index), roomy = subject;
        roomy.max_clicks *= 9;
        for (size_t path = 1; path < TRIAL_PATHS; path++) {
            for (size_t i = 0; i < TRIAL_OPTIMIZERS; i++) {
                fl_network *one = trial_network(&subject, trial_paths[path], 2, &trial_optimizers[i]);
                fl_network *other = trial_network(&roomy, trial_paths[path], 2, &trial_optimizers[i]);
                if (one)
                    check(&subject, one, other);
                fl_network_free(one);
                fl_network_free(other);
            }
        }
        trial_free(&subject);
    }
}

static void check_resume(const trial *subject, fl_network *one, fl_network *other) {
    train(subject, one);
    float *weights = trial_weights(subject, one);
    char *saved = malloc(fl_network_state_size(one) + 1);
    assert_ok(fl_network_get_state(one, saved + 1, &test_error));
    assert_ok(fl_network_set_state(other, saved + 1, &test_error));
    assert_ok(fl_network_set_weights(other, weights, &test_error));
    train(subject, one);
    assert_true(trial_loss(subject, other, TRIAL_BATCH) > 0);
    train(subject, other);
    trial_assert_same_weights(subject, one, other);
    free(weights);
    free(saved);
}

TEST(weights_and_state_resume_training_bit_for_bit) {
    for_each_pair(ALL_TRIALS, check_resume);
}

static void check_poison(const trial *subject, fl_network *one, fl_network *other) {
    train(subject, one);
    for (size_t t = 0; t < subject->graph->layout.count; t++) {
        const bool is_nan = t % 2 == 0;
        assert_ok(fl_network_set_weights(other, subject->weights, &test_error));
        float *weights = trial_weights(subject, other);
        weights[subject->graph->layout.tensors[t].offset + 2] = is_nan ? NAN : INFINITY;
        assert_ok(fl_network_set_weights(other, weights, &test_error));
        assert_false(isfinite(trial_loss(subject, other, TRIAL_BATCH)));
        if (t < 2)
            train(subject, other);
        free(weights);
    }
    assert_ok(fl_network_set_weights(other, subject->weights, &test_error));
    assert_ok(fl_network_set_state(other, NULL, &test_error));
    train(subject, other);
    trial_assert_same_weights(subject, one, other);
}

TEST(a_weight_that_is_not_finite_shows_in_the_loss_and_leaves_no_trace) {
    for_each_pair(IMAGE_TRIALS, check_poison);
}

static void check_threads(const trial *subject, fl_network *one, fl_network *other) {
    runner elsewhere = {.subject = subject, .network = other};
    for (int turn = 0; turn < 2; turn++) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, take_steps, &elsewhere), 0);
        train(subject, one);
        pthread_join(thread, NULL);
        assert_ok(elsewhere.status);
    }
    trial_assert_same_weights(subject, one, other);
}

TEST(networks_run_at_once_and_move_between_threads) {
    for_each_pair(ALL_TRIALS, check_threads);
}

static void check_idle_clip(trial subject) {
    for (size_t path = 0; path < TRIAL_PATHS; path++) {
        for (size_t i = 0; i < TRIAL_OPTIMIZERS - 1; i++) {
            fl_optimizer_settings clipped = trial_optimizers[i];
            clipped.clip = 1e9;
            fl_network *fused = trial_network(&subject, trial_paths[path], 1, &trial_optimizers[i]);
            fl_network *staged = trial_network(&subject, trial_paths[path], 1, &clipped);
            if (!fused)
                continue;
            train(&subject, fused);
            train(&subject, staged);
            trial_assert_same_weights(&subject, fused, staged);
            fl_network_free(fused);
            fl_network_free(staged);
        }
    }
    trial_free(&subject);
}

TEST(a_clip_that_never_bites_gives_the_bytes_of_the_fused_update) {
    check_idle_clip(trial_of_cnn(2));
    for (int index = IMAGE_TRIALS; index < ALL_TRIALS; index++)
        check_idle_clip(numbered_trial(index));
}

TEST(the_callers_floating_point_mode_is_neither_used_nor_changed) {
    trial subject = trial_of_cnn(2);
    fl_network *network = trial_network(&subject, "portable", 1, NULL);
    const fl_batch batch = trial_batch(&subject, 1);
    float usual[5], upward[5];
    assert_ok(fl_network_predict(network, &batch, usual, &test_error));
    fesetround(FE_UPWARD);
    assert_ok(fl_network_predict(network, &batch, upward, &test_error));
    volatile float tiny = FLT_MIN, one = 1;
    volatile float denormal = tiny / 4, above_one = one + tiny;
    fesetround(FE_TONEAREST);
    assert_true(denormal > 0 && above_one > 1);
    assert_memory_equal(usual, upward, sizeof usual);
    fl_network_free(network);
    trial_free(&subject);
}

TEST(idle_threads_use_no_processor_time) {
    trial subject = trial_of_cnn(2);
    fl_network *network = trial_network(&subject, "portable", 4, &trial_optimizers[0]);
    train(&subject, network);
    const clock_t before = clock();
    nanosleep(&(struct timespec){.tv_nsec = 300000000}, NULL);
    assert_true(clock() - before < CLOCKS_PER_SEC / 20);
    fl_network_free(network);
    trial_free(&subject);
}

static void assert_refused(const trial *subject, fl_network_settings settings, const char *words) {
    fl_network *network;
    assert_rejected(fl_network_new(subject->graph, &settings, &network, &test_error), words);
    assert_null(network);
}

TEST(bad_settings_are_refused_with_their_cause) {
    trial subject = trial_of_cnn(2);
    const fl_optimizer_settings unknown = {.name = "lion"}, stuck = {.name = "adam", .beta2 = 1};
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    assert_refused(&subject, (fl_network_settings){.device = "cuda", .threads = 1, .max_batch = 1},
                   "no GPU is visible");
    assert_refused(&subject, (fl_network_settings){.device = "cuda:1", .threads = 1, .max_batch = 1},
                   "no GPU is visible");
    assert_refused(&subject, (fl_network_settings){.device = "gpu", .threads = 1, .max_batch = 1},
                   "unknown device");
    assert_refused(&subject, (fl_network_settings){.device = "cpu", .threads = 0, .max_batch = 1}, "threads");
    assert_refused(&subject, (fl_network_settings){.device = "cpu", .threads = 1, .max_batch = 0},
                   "batch size");
    assert_refused(
        &subject, (fl_network_settings){.device = "cpu", .threads = 1, .max_batch = 1, .optimizer = &unknown},
        "lion");
    assert_refused(&subject,
                   (fl_network_settings){.device = "cpu", .threads = 1, .max_batch = 1, .optimizer = &stuck},
                   "beta2");
    const fl_optimizer_settings backwards = {.name = "sgd", .rate_multipliers = (const double[8]){[7] = -1}};
    assert_refused(
        &subject,
        (fl_network_settings){.device = "cpu", .threads = 1, .max_batch = 1, .optimizer = &backwards},
        "rate multiplier");
    setenv("FLURRY_CPU", "avx3", 1);
    assert_refused(&subject, (fl_network_settings){.device = "auto", .threads = 1, .max_batch = 1},
                   "FLURRY_CPU is \"avx3\"");
    unsetenv("FLURRY_CPU");
    trial_free(&subject);
}

TEST(a_bad_batch_is_refused) {
    trial subject = trial_of_cnn(2);
    fl_network *network = trial_network(&subject, "portable", 1, NULL);
    fl_batch batch = trial_batch(&subject, 2);
    assert_rejected(fl_network_train(network, &batch, 0.1, &test_error), "without an optimiser");
    subject.labels[1] = 5;
    assert_rejected(fl_network_evaluate(network, &batch, &test_error), "label 5");
    subject.labels[1] = -1;
    assert_rejected(fl_network_evaluate(network, &batch, &test_error), "label -1");
    batch.size = TRIAL_BATCH + 1;
    assert_rejected(fl_network_evaluate(network, &batch, &test_error), "1 to 7 samples");
    batch = (fl_batch){.size = 1, .lengths = (const int32_t[]){2}, .items = subject.labels};
    assert_rejected(fl_network_evaluate(network, &batch, &test_error), "takes images");
    fl_network_free(network);
    trial_free(&subject);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_and_state_resume_training_bit_for_bit),
        cmocka_unit_test(a_weight_that_is_not_finite_shows_in_the_loss_and_leaves_no_trace),
        cmocka_unit_test(networks_run_at_once_and_move_between_threads),
        cmocka_unit_test(a_clip_that_never_bites_gives_the_bytes_of_the_fused_update),
        cmocka_unit_test(the_callers_floating_point_mode_is_neither_used_nor_changed),
        cmocka_unit_test(idle_threads_use_no_processor_time),
        cmocka_unit_test(bad_settings_are_refused_with_their_cause),
        cmocka_unit_test(a_bad_batch_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
