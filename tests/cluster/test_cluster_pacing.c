/* Over-selection, FedBuff and balanced work: through the faults, and against the clock.
 *
 * test_cluster_pacing FIRST LAST  runs those seeds
 * test_cluster_pacing SEED        replays one as a trace */
#include "tests/cluster/world.h"
#include "tests/support/check.h"

#include <inttypes.h>
#include <string.h>

static int64_t first = 1;
static int64_t last = 400;
static bool tracing;
static world cluster;

static scenario draw_paced(uint64_t seed) {
    scenario plan = scenario_draw(seed);
    fl_random random = fl_random_stream(seed, "pace", 0, 0);
    plan.rounds += (int)fl_random_below(&random, 6);
    for (int id = 0; id < plan.trainers; id++)
        plan.work_seconds[id] = fl_random_below(&random, 3) ? 0 : 4 * fl_random_uniform(&random);
    if (fl_random_below(&random, 4) == 0)
        plan.link_seconds[fl_random_below(&random, (uint64_t)plan.trainers)] = fl_random_uniform(&random) / 2;
    plan.round_timeout = fl_random_below(&random, 4) ? 0 : 0.1 + 3 * fl_random_uniform(&random);
    plan.patient = seed % 3 == 0;
    if (fl_random_below(&random, 2)) {
        plan.buffer = 1 + (int)fl_random_below(&random, (uint64_t)plan.per_round);
        return plan;
    }
    plan.over_select = (int)fl_random_below(&random, (uint64_t)(plan.trainers - plan.per_round) + 1);
    plan.balanced = plan.over_select == 0 || fl_random_below(&random, 3) == 0;
    return plan;
}

static bool lists(const json_t *line, const char *key, int trainer) {
    size_t index = 0;
    json_t *entry = NULL;
    json_array_foreach(json_object_get(line, key), index, entry) {
        if (json_integer_value(json_is_object(entry) ? json_object_get(entry, "id") : entry) == trainer)
            return true;
    }
    return false;
}

/* Each scorer counts as one sample. One that has not joined yet is not known to have test data. */
static void check_scorers(world *self, const json_t *lines) {
    size_t index = 0;
    json_t *line = NULL;
    json_array_foreach(lines, index, line) {
        int silent = 0;
        int testers = 0;
        for (int id = 0; id < self->plan.trainers; id++) {
            testers += id % 3 != 2;
            silent += lists(line, "test_passed_over", id) || lists(line, "test_dropped", id);
        }
        if (self->plan.gentle &&
            json_integer_value(json_object_get(line, "test_samples")) + silent != testers)
            world_violate(self, "round %zu does not say who scored it", index + 1);
        if (index + 1 == json_array_size(lines) && json_object_get(line, "test_passed_over"))
            world_violate(self, "a trainer was not asked to score the last round");
    }
}

/* The job's lines, once the oracle has replayed them. */
static json_t *run(const scenario *plan) {
    world_start(&cluster, plan, tracing);
    world_advance(&cluster, FL_NEVER);
    oracle_check(&cluster);
    json_t *lines = oracle_lines(&cluster);
    check_scorers(&cluster, lines);
    if (tracing)
        printf("%s", cluster.metrics.data ? cluster.metrics.data : "");
    fl_error violation = cluster.violation;
    world_free(&cluster);
    if (violation.message[0])
        fail_msg("seed %" PRIu64 ": %s", plan->seed, violation.message);
    return lines;
}

static double entry(const json_t *line, const char *key, size_t place) {
    return json_number_value(json_array_get(json_object_get(line, key), place));
}

TEST(every_seed_ends_with_the_updates_that_its_lines_describe) {
    int stale = 0;
    int shortened = 0;
    int passed_over = 0;
    for (int64_t seed = first; seed <= last; seed++) {
        scenario plan = draw_paced((uint64_t)seed);
        if (tracing)
            printf("%d of %d trainers, %d spare, buffer %d, %s, round_timeout %g\n", plan.per_round,
                   plan.trainers, plan.over_select, plan.buffer, plan.balanced ? "balanced" : "not balanced",
                   plan.round_timeout);
        json_t *lines = run(&plan);
        size_t index = 0;
        json_t *line = NULL;
        json_array_foreach(lines, index, line) {
            stale += entry(line, "staleness", 0) > 1;
            shortened += plan.balanced && entry(line, "work", 0) < 1;
            passed_over += plan.over_select > 0 && json_object_get(line, "passed_over");
        }
        json_decref(lines);
    }
    if (last - first >= 100)
        assert_true(stale > 0 && shortened > 0 && passed_over > 0);
}

/* Training takes 1 s, and 5 s on trainer 3. Scoring takes a tenth of that. */
static scenario one_is_slow(void) {
    return (scenario){.seed = 1,
                      .servers = 2,
                      .trainers = 4,
                      .per_round = 4,
                      .rounds = 20,
                      .samples = {10, 20, 30, 40, 50, 60},
                      .nan_trainer = -1,
                      .typed = true,
                      .gentle = true,
                      .work_seconds = {1, 1, 1, 5},
                      .delay = 0.001,
                      .step_seconds = 0.001,
                      .disk_seconds = 0.001};
}

static double seconds_of(const json_t *lines, size_t from, size_t to) {
    double seconds = 0;
    for (size_t i = from; i < to; i++)
        seconds += json_number_value(json_object_get(json_array_get(lines, i), "seconds"));
    return seconds;
}

static int count_rounds(const json_t *lines, const char *key, int trainer) {
    int count = 0;
    for (size_t i = 0; i < json_array_size(lines); i++)
        count += lists(json_array_get(lines, i), key, trainer);
    return count;
}

TEST(over_selection_waits_for_a_slow_trainer_neither_to_train_nor_to_score) {
    scenario plan = one_is_slow();
    plan.per_round = 3;
    plan.over_select = 1;
    json_t *lines = run(&plan);
    assert_int_equal(count_rounds(lines, "passed_over", 3), 20);
    assert_int_equal(count_rounds(lines, "dropped", 3), 0);
    assert_int_equal(count_rounds(lines, "test_passed_over", 3), 19);
    assert_int_equal(count_rounds(lines, "test_passed_over", 0), 0);
    assert_true(seconds_of(lines, 0, 19) < 19 * 1.3);
    json_decref(lines);
}

TEST(over_selection_closes_at_the_deadline_with_the_minimum) {
    scenario plan = one_is_slow();
    plan.per_round = 3;
    plan.over_select = plan.rounds = 1;
    plan.round_timeout = 2;
    plan.work_seconds[2] = 5;
    json_t *lines = run(&plan);
    assert_int_equal(count_rounds(lines, "passed_over", 2) + count_rounds(lines, "passed_over", 3), 2);
    assert_true(seconds_of(lines, 0, 1) >= 2 && seconds_of(lines, 0, 1) < 5);
    json_decref(lines);
}

TEST(fedbuff_goes_at_the_fast_trainers_pace_and_still_counts_the_slow_one) {
    scenario plan = one_is_slow();
    plan.buffer = 2;
    json_t *lines = run(&plan);
    assert_true(seconds_of(lines, 0, 20) < 20 * 1.2);
    assert_true(count_rounds(lines, "trainers", 3) >= 2);
    json_decref(lines);
}

TEST(fedbuff_with_a_rule_to_stop_has_everyone_score_and_still_counts_the_slow_one) {
    scenario plan = one_is_slow();
    plan.buffer = 2;
    plan.rounds = 40;
    plan.patient = true;
    plan.work_seconds[1] = 0.7;
    json_t *lines = run(&plan);
    int whole = 0;
    for (size_t i = 0; i < 40; i++)
        whole += !json_object_get(json_array_get(lines, i), "test_passed_over");
    assert_true(count_rounds(lines, "trainers", 3) >= 4);
    assert_in_range(whole, count_rounds(lines, "trainers", 3), 10);
    assert_true(seconds_of(lines, 0, 40) < 40 * 1.2);
    json_decref(lines);
}

TEST(fedbuff_lets_a_slow_link_through_but_is_not_held_to_its_pace) {
    scenario plan = one_is_slow();
    plan.buffer = 2;
    plan.rounds = 60;
    plan.work_seconds[3] = 1;
    plan.link_seconds[3] = 2; /* so a download takes four rounds */
    json_t *lines = run(&plan);
    assert_true(seconds_of(lines, 0, 59) < 59 * 1.2 * 1.25);
    assert_true(count_rounds(lines, "trainers", 3) >= 1);
    json_decref(lines);
}

TEST(balanced_trainers_finish_together_from_the_first_round_and_after_a_crash) {
    scenario plan = one_is_slow();
    plan.balanced = true;
    plan.faults[plan.fault_count++] = (fault){CRASH, EVERY_NODE, 10, 1};
    json_t *lines = run(&plan);
    for (size_t i = 0; i < 20; i++) {
        const json_t *line = json_array_get(lines, i);
        assert_true(entry(line, "work", 0) == 1 && entry(line, "work", 1) == 1 &&
                    entry(line, "work", 2) == 1);
        assert_true(fabs(entry(line, "work", 3) - 0.2) < 0.02);
        assert_true(seconds_of(lines, i, i + 1) < 1.9); /* a trial, training, and the slow one's scoring */
    }
    json_decref(lines);
}

TEST(three_slow_trainers_finish_with_one_fast_one) {
    scenario plan = one_is_slow();
    plan.balanced = true;
    plan.work_seconds[0] = plan.work_seconds[1] = 5;
    json_t *lines = run(&plan);
    for (size_t i = 0; i < 20; i++)
        for (size_t place = 0; place < 4; place++)
            assert_true(fabs(entry(json_array_get(lines, i), "work", place) - (place == 2 ? 1 : 0.2)) < 0.02);
    json_decref(lines);
}

TEST(a_small_trainer_that_answers_at_once_takes_no_work_from_the_others) {
    scenario plan = one_is_slow();
    plan.balanced = true;
    plan.work_seconds[0] = 0;
    plan.work_seconds[3] = 500;
    json_t *lines = run(&plan);
    for (size_t i = 0; i < 20; i++) {
        const json_t *line = json_array_get(lines, i);
        assert_true(entry(line, "work", 1) == 1 && entry(line, "work", 2) == 1);
        assert_true(entry(line, "work", 3) == 0.02); /* the floor */
    }
    json_decref(lines);
}

int main(int argc, char **argv) {
    if (argc > 3 ||
        (argc > 1 && !(fl_parse_integer(argv[1], &first) && fl_parse_integer(argv[argc - 1], &last)))) {
        fprintf(stderr, "usage: test_cluster_pacing [SEED | FIRST LAST]\n");
        return FL_INVALID;
    }
    tracing = argc == 2;
    if (argc > 1)
        cmocka_set_test_filter("every_seed*");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_seed_ends_with_the_updates_that_its_lines_describe),
        cmocka_unit_test(over_selection_waits_for_a_slow_trainer_neither_to_train_nor_to_score),
        cmocka_unit_test(over_selection_closes_at_the_deadline_with_the_minimum),
        cmocka_unit_test(fedbuff_goes_at_the_fast_trainers_pace_and_still_counts_the_slow_one),
        cmocka_unit_test(fedbuff_with_a_rule_to_stop_has_everyone_score_and_still_counts_the_slow_one),
        cmocka_unit_test(fedbuff_lets_a_slow_link_through_but_is_not_held_to_its_pace),
        cmocka_unit_test(balanced_trainers_finish_together_from_the_first_round_and_after_a_crash),
        cmocka_unit_test(three_slow_trainers_finish_with_one_fast_one),
        cmocka_unit_test(a_small_trainer_that_answers_at_once_takes_no_work_from_the_others)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
