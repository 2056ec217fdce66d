#include "base/random.h"
#include "scheduler/watch/chronicle.h"
#include "tests/support/check.h"

#include <string.h>

static void add_line(fl_chronicle *chronicle, json_t *line) {
    assert_non_null(line);
    fl_round_readings round;
    fl_round_read(&round, chronicle->rounds + 1, line, &(fl_timing){0});
    fl_chronicle_add(chronicle, &round);
    json_decref(line);
}

static void check_point(const fl_point *point, const double *values, int64_t count) {
    fl_point plain = {0, INFINITY, -INFINITY, 0};
    for (int64_t i = 0; i < count; i++)
        if (!isnan(values[i]))
            plain = (fl_point){plain.mean + values[i], fmin(plain.least, values[i]),
                               fmax(plain.most, values[i]), plain.count + 1};
    assert_int_equal(point->count, plain.count);
    assert_true(plain.count == 0 || (fabs(point->mean - plain.mean / plain.count) < 1e-12 &&
                                     point->least == plain.least && point->most == plain.most));
}

TEST(each_point_holds_the_mean_and_range_of_its_own_rounds) {
    static const int64_t lengths[] = {1, 999, 1000, 1001, 2000, 2001, 9000};
    static double values[9000];
    static fl_chronicle chronicle;
    for (size_t i = 0; i < FL_COUNT(lengths); i++) {
        fl_random random = fl_random_stream(1, "chronicle", 0, i);
        for (int64_t round = 0; round < lengths[i]; round++) {
            values[round] = round == 0 || fl_random_below(&random, 3) == 0 ? fl_random_normal(&random) : NAN;
            add_line(&chronicle, json_pack("{s:{s:o}}", "test", "x", fl_json_number(values[round])));
        }
        int64_t width = (int64_t)1 << chronicle.shift;
        assert_true(width * FL_CHRONICLE_POINTS >= lengths[i]);
        assert_true(width == 1 || width * FL_CHRONICLE_POINTS < 2 * lengths[i]);
        const fl_series *series = fl_chronicle_find(&chronicle, FL_GROUP_TEST, "x");
        for (int64_t first = 0; first < lengths[i]; first += width)
            check_point(&series->points[first / width], values + first, FL_MIN(width, lengths[i] - first));
        assert_true(values[series->most.round - 1] == series->most.value);
        for (int64_t round = 0; round < lengths[i]; round++)
            assert_false(values[round] > series->most.value || values[round] < series->least.value);
        fl_chronicle_clear(&chronicle);
    }
}

TEST(new_names_in_every_round_do_not_grow_it) {
    static fl_chronicle chronicle;
    for (int round = 0; round < 200; round++) {
        char name[16];
        fl_format(name, sizeof name, "m%d", round);
        add_line(&chronicle, json_pack("{s:{s:i, s:i}}", "train", "loss", round, name, 1));
    }
    assert_int_equal(chronicle.metric_count, FL_CHRONICLE_METRICS);
    assert_true(chronicle.metrics_left_out);
    assert_int_equal(fl_chronicle_find(&chronicle, FL_GROUP_TRAIN, "loss")->last.round, 200);
    fl_chronicle_clear(&chronicle);
}

static const fl_absence *find_drop(const fl_chronicle *chronicle, int64_t trainer) {
    for (size_t i = 0; i < chronicle->drop_count; i++)
        if (chronicle->drops[i].trainer == trainer)
            return &chronicle->drops[i];
    fail_msg("trainer %d is not listed", (int)trainer);
    return NULL;
}

TEST(an_absence_is_one_entry_and_a_crowd_of_them_hides_no_failure) {
    static fl_chronicle chronicle;
    for (int round = 1; round <= 30; round++) {
        json_t *dropped = json_array();
        for (int id = 0; id < 3 * FL_CHRONICLE_DROPS; id++)
            if (id != 200 || round == 5)
                json_array_append_new(dropped, json_pack("{s:i, s:s}", "id", id, "reason",
                                                         id == 200 ? "NaN" : "not connected"));
        add_line(&chronicle, json_pack("{s:O, s:o}", "dropped", dropped, "test_dropped", dropped));
    }
    assert_true(chronicle.drops_left_out);
    assert_string_equal(find_drop(&chronicle, 200)->reason, "NaN");
    assert_int_equal(find_drop(&chronicle, 50)->first, 1);
    assert_int_equal(find_drop(&chronicle, 50)->last, 30);
    fl_chronicle_clear(&chronicle);
}

TEST(the_pace_forgets_old_rounds_and_one_stall) {
    static fl_chronicle chronicle;
    assert_true(isnan(fl_chronicle_pace(&chronicle)));
    for (int round = 1; round <= 200; round++)
        add_line(&chronicle, json_pack("{s:i}", "seconds", round < 100 ? 9 : round == 190 ? 600 : 2));
    assert_true(fl_chronicle_pace(&chronicle) == 2);
    fl_chronicle_clear(&chronicle);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_point_holds_the_mean_and_range_of_its_own_rounds),
        cmocka_unit_test(new_names_in_every_round_do_not_grow_it),
        cmocka_unit_test(an_absence_is_one_entry_and_a_crowd_of_them_hides_no_failure),
        cmocka_unit_test(the_pace_forgets_old_rounds_and_one_stall),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
