/* What network.h promises of sessions: ranks, unknown items, untouched rows, and clear refusals. */
#include "trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const fl_optimizer_settings adam_with_decay = {
    .name = "adam", .beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-8, .weight_decay = 0.1};

/* Gives the check two new, equal networks on each path. */
static void on_every_path(trial_recommender given,
                          void (*check)(trial *subject, fl_network *one, fl_network *other)) {
    for (size_t path = 0; path < TRIAL_PATHS; path++) {
        trial subject = trial_of_gru4rec(given, 1);
        fl_network *one = trial_network(&subject, trial_paths[path], 2, &adam_with_decay);
        fl_network *other = trial_network(&subject, trial_paths[path], 2, &adam_with_decay);
        if (one)
            check(&subject, one, other);
        fl_network_free(one);
        fl_network_free(other);
        trial_free(&subject);
    }
}

static const fl_tensor *tensor_of(const trial *subject, const char *name) {
    const fl_tensor *tensor = fl_layout_find(&subject->graph->layout, name);
    assert_non_null(tensor);
    return tensor;
}

/* Evaluates one prediction with the trial's weights as they now are. */
static fl_totals rank_target(trial *subject, fl_network *network, int32_t target) {
    subject->lengths[0] = 2;
    subject->items[1] = target;
    assert_ok(fl_network_set_weights(network, subject->weights, &test_error));
    return trial_evaluate(subject, network, 1);
}

/* Every 13th item, counted from the last, gets the same weights, and a bias that puts it above the rest. */
static void check_ties(trial *subject, fl_network *network, fl_network *other) {
    (void)other;
    const fl_tensor *table = tensor_of(subject, "output.weight");
    const int64_t last = table->shape[0] - 1, size = table->shape[1];
    float *rows = subject->weights + table->offset;
    float *biases = subject->weights + tensor_of(subject, "output.bias")->offset;
    for (int64_t tied = 1, item = last; tied <= FL_RANK_CUTOFF + 1; tied++, item -= 13) {
        memmove(rows + item * size, rows + last * size, (size_t)size * sizeof *rows);
        biases[item] = 0.9F;
        const fl_totals totals = rank_target(subject, network, (int32_t)(tied % 2 ? item : last));
        assert_int_equal(totals.correct, tied <= FL_RANK_CUTOFF);
        assert_true(totals.reciprocal_ranks == (tied <= FL_RANK_CUTOFF ? 1 / (double)tied : 0));
    }
}

TEST(ties_rank_against_the_target) {
    on_every_path(trial_recommenders[0], check_ties);
}

static void check_hits(trial *subject, fl_network *network, fl_network *other) {
    (void)other;
    float *biases = subject->weights + tensor_of(subject, "output.bias")->offset;
    assert_int_equal(rank_target(subject, network, 3).correct, 1);
    const fl_totals unknown = rank_target(subject, network, FL_UNKNOWN_ITEM);
    assert_true(unknown.unknown == 1 && unknown.correct == 0 && unknown.loss == 0 &&
                unknown.reciprocal_ranks == 0);
    biases[3] = NAN;
    for (int32_t target = 3; target <= 4; target++) {
        const fl_totals totals = rank_target(subject, network, target);
        assert_true(isnan(totals.loss) && totals.correct == 0 && totals.reciprocal_ranks == 0);
    }
}

TEST(an_unknown_target_or_a_nan_is_a_miss_even_where_any_rank_is_a_hit) {
    on_every_path((trial_recommender){.items = 5, .embedding = 3, .hidden = 4, .layers = 1, .longest = 2},
                  check_hits);
}

static void check_poison(trial *subject, fl_network *one, fl_network *other) {
    float *poisoned = trial_weights(subject, other);
    poisoned[tensor_of(subject, "gru.weight_hh_l0")->offset + 2] = NAN;
    assert_ok(fl_network_set_weights(other, poisoned, &test_error));
    assert_true(isnan(trial_step(subject, other, TRIAL_BATCH, 0.1)));
    assert_true(isnan(trial_step(subject, other, TRIAL_BATCH, 0.1)));
    assert_int_equal(trial_evaluate(subject, other, TRIAL_BATCH).correct, 0);
    assert_ok(fl_network_set_weights(other, subject->weights, &test_error));
    assert_ok(fl_network_set_state(other, NULL, &test_error));
    for (int64_t size = 1; size <= TRIAL_BATCH; size += 3)
        assert_true(trial_step(subject, one, size, 0.1) == trial_step(subject, other, size, 0.1));
    trial_assert_same_weights(subject, one, other);
    free(poisoned);
}

TEST(a_nan_shows_in_the_loss_and_leaves_no_trace) {
    for (size_t i = 0; i < TRIAL_RECOMMENDERS; i++)
        on_every_path(trial_recommenders[i], check_poison);
}

static void check_no_targets(trial *subject, fl_network *one, fl_network *other) {
    const fl_batch usual = trial_batch(subject, 2);
    const fl_batch useless = {
        .size = 2, .lengths = (const int32_t[]){2, 3}, .items = (const int32_t[]){5, -1, -1, -1, -1}};
    fl_totals totals;
    for (int step = 0; step < 2; step++) {
        assert_ok(fl_network_train(other, &useless, 0.1, &test_error));
        assert_ok(fl_network_take_totals(other, &totals, &test_error));
        assert_true(totals.samples == 0 && totals.loss == 0);
        assert_ok(fl_network_train(one, &usual, 0.1, &test_error));
        assert_ok(fl_network_train(other, &usual, 0.1, &test_error));
        trial_evaluate(subject, other, 3);
    }
    trial_assert_same_weights(subject, one, other);
}

TEST(neither_a_batch_without_targets_nor_an_evaluation_changes_what_follows) {
    on_every_path(trial_recommenders[1], check_no_targets);
}

static void check_rows(trial *subject, fl_network *network, fl_network *other) {
    (void)other;
    const fl_tensor *table = tensor_of(subject, "embedding.weight");
    const fl_batch batch = {
        .size = 2, .lengths = (const int32_t[]){2, 3}, .items = (const int32_t[]){5, 6, -1, 7, 8}};
    trial_step(subject, network, TRIAL_BATCH, 0.1);
    float *before = trial_weights(subject, network);
    assert_ok(fl_network_train(network, &batch, 0.1, &test_error));
    float *after = trial_weights(subject, network);
    for (int64_t i = 0; i < table->size; i++) {
        const int64_t item = i / table->shape[1];
        assert_int_equal(after[table->offset + i] != before[table->offset + i], item == 5 || item == 7);
    }
    free(before);
    free(after);
}

TEST(momentum_and_decay_move_only_the_embedding_rows_that_are_inputs) {
    on_every_path(trial_recommenders[0], check_rows);
}

static void check_alone(trial *subject, fl_network *network, fl_network *other) {
    const size_t items = (size_t)fl_graph_output(subject->graph)->shape.channels;
    float *together = calloc((TRIAL_BATCH + 1) * items, sizeof(float)),
          *alone = together + TRIAL_BATCH * items;
    subject->lengths[0] = 1;
    fl_batch batch = trial_batch(subject, TRIAL_BATCH);
    assert_ok(fl_network_predict(network, &batch, together, &test_error));
    batch.size = 1;
    for (size_t i = 0; i < TRIAL_BATCH; i++, batch.items += *batch.lengths++) {
        assert_ok(fl_network_predict(other, &batch, alone, &test_error));
        assert_memory_equal(alone, together + i * items, items * sizeof(float));
    }
    assert_memory_not_equal(together, alone, items * sizeof(float));
    free(together);
}

TEST(a_sessions_scores_do_not_depend_on_the_rest_of_its_batch) {
    on_every_path(trial_recommenders[1], check_alone);
}

TEST(a_bad_batch_of_sessions_is_refused) {
    trial subject = trial_of_gru4rec(trial_recommenders[0], 1);
    fl_network *network;
    assert_rejected(fl_network_new(subject.graph,
                                   &(fl_network_settings){.device = "cpu", .threads = 1, .max_batch = 1},
                                   &network, &test_error),
                    "most clicks");
    network = trial_network(&subject, "portable", 1, NULL);
    const fl_batch batch = trial_batch(&subject, TRIAL_BATCH), images = {.size = 1, .inputs = subject.inputs};
    assert_rejected(fl_network_evaluate(network, &images, &test_error), "takes sessions");
    subject.items[4] = 301;
    assert_rejected(fl_network_evaluate(network, &batch, &test_error), "item 301");
    subject.items[4] = -2;
    assert_rejected(fl_network_evaluate(network, &batch, &test_error), "item -2");
    subject.lengths[2]++;
    assert_rejected(fl_network_evaluate(network, &batch, &test_error), "at most");
    subject.lengths[2] = 1;
    assert_rejected(fl_network_evaluate(network, &batch, &test_error), "at least 2 clicks");
    subject.lengths[2] = 0;
    assert_rejected(fl_network_predict(network, &batch, NULL, &test_error), "at least 1 click");
    fl_network_free(network);
    trial_free(&subject);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ties_rank_against_the_target),
        cmocka_unit_test(an_unknown_target_or_a_nan_is_a_miss_even_where_any_rank_is_a_hit),
        cmocka_unit_test(a_nan_shows_in_the_loss_and_leaves_no_trace),
        cmocka_unit_test(neither_a_batch_without_targets_nor_an_evaluation_changes_what_follows),
        cmocka_unit_test(momentum_and_decay_move_only_the_embedding_rows_that_are_inputs),
        cmocka_unit_test(a_sessions_scores_do_not_depend_on_the_rest_of_its_batch),
        cmocka_unit_test(a_bad_batch_of_sessions_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
