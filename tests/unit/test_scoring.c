#include "base/random.h"
#include "scoring/histogram.h"
#include "scoring/matching.h"
#include "scoring/precision.h"
#include "tests/support/check.h"

#include <math.h>
#include <stdlib.h>

#define assert_near(value, expected, margin) assert_true(fabs((value) - (expected)) <= (margin))

static fl_precision score_picture(const fl_object *objects, size_t object_count, const fl_detection *found,
                                  size_t count) {
    fl_ranking ranking;
    assert_ok(fl_ranking_start(&ranking, 2, &test_error));
    assert_ok(fl_ranking_add_picture(&ranking, objects, object_count, found, count, &test_error));
    const fl_precision precision = fl_ranking_precision(&ranking, NULL);
    fl_ranking_free(&ranking);
    return precision;
}

TEST(a_second_detection_of_an_object_is_false) {
    const fl_object objects[] = {{.box = {0, 0, 10, 10}}, {.box = {20, 0, 30, 10}}};
    const fl_detection found[] = {
        {{0, 0, 10, 10}, 0, 0.9F}, {{0, 0, 10, 10}, 0, 0.8F}, {{20, 0, 30, 10}, 0, 0.7F}};
    /* Precision is 1 at the 51 recalls up to a half, and 2/3 at the other 50. */
    assert_near(score_picture(objects, 2, found, 3).map, (51 + 50 * 2 / 3.0) / 101, 1e-12);
}

TEST(a_loose_box_counts_only_at_the_lower_thresholds) {
    const fl_object object = {.box = {0, 0, 100, 100}};
    const fl_detection found = {{0, 0, 100, 72}, 0, 0.9F};
    const fl_precision precision = score_picture(&object, 1, &found, 1);
    assert_near(precision.map_50, 1, 1e-12);
    assert_near(precision.map, 0.5, 1e-12);
}

TEST(a_crowd_excuses_any_number_of_detections_and_a_difficult_object_one) {
    fl_object objects[] = {{.box = {0, 0, 10, 10}, .kind = FL_OBJECT_CROWD}, {.box = {20, 0, 30, 10}}};
    const fl_detection found[] = {
        {{0, 0, 10, 10}, 0, 0.9F}, {{0, 0, 10, 10}, 0, 0.8F}, {{20, 0, 30, 10}, 0, 0.7F}};
    assert_near(score_picture(objects, 2, found, 3).map, 1, 1e-12);
    objects[0].kind = FL_OBJECT_DIFFICULT;
    assert_near(score_picture(objects, 2, found, 3).map, 0.5, 1e-12);
}

TEST(only_classes_with_objects_are_averaged) {
    const fl_object object = {.box = {0, 0, 10, 10}};
    const fl_detection found[] = {{{0, 0, 10, 10}, 1, 0.9F}, {{0, 0, 10, 10}, 0, 0.8F}};
    assert_near(score_picture(&object, 1, found, 2).map, 1, 1e-12);
    assert_near(score_picture(&object, 1, found, 0).map, 0, 0);
    assert_true(isnan(score_picture(&object, 0, found, 2).map));
}

/* Twenty objects in a row, most of them found, and as many false detections. Tighter boxes score higher. */
static void add_random_picture(fl_ranking *rankings[2], fl_random *random) {
    enum { OBJECTS = 20 };
    fl_object objects[OBJECTS];
    fl_detection found[2 * OBJECTS];
    for (int i = 0; i < OBJECTS; i++) {
        const float left = (float)i * 200;
        const int32_t label = (int32_t)(fl_random_next(random) % rankings[0]->classes);
        objects[i] =
            (fl_object){{left, 0, left + 100, 100}, label, i == 7 ? FL_OBJECT_CROWD : FL_OBJECT_PLAIN};
        const double quality = fl_random_uniform(random);
        found[i] = (fl_detection){{left, 0, left + 100, (float)(40 + 60 * quality)},
                                  label,
                                  (float)(1 / (1 + exp(2 - 6 * quality - 3 * fl_random_uniform(random))))};
        found[OBJECTS + i] = (fl_detection){
            {left, 500, left + 100, 600}, label, (float)(1 / (1 + exp(3 - 6 * fl_random_uniform(random))))};
    }
    for (int i = 0; i < 2; i++)
        assert_ok(fl_ranking_add_picture(rankings[i], objects, OBJECTS, found, FL_COUNT(found), &test_error));
}

static void check_pooling(size_t classes, int sites, int pictures, double margin) {
    fl_random random = fl_random_stream(1, "pooling", classes, (uint64_t)sites);
    fl_ranking whole, pooled, site;
    assert_ok(fl_ranking_start(&whole, classes, &test_error));
    assert_ok(fl_ranking_start(&pooled, classes, &test_error));
    for (int i = 0; i < sites; i++) {
        assert_ok(fl_ranking_start(&site, classes, &test_error));
        for (int picture = 0; picture < pictures * (i + 1); picture++)
            add_random_picture((fl_ranking *[]){&whole, &site}, &random);
        fl_histogram histogram;
        assert_ok(fl_histogram_make(&site, &histogram, &test_error));
        assert_ok(fl_histogram_pool(&pooled, histogram, &test_error));
        free(histogram.numbers);
        fl_ranking_free(&site);
    }
    const fl_precision exact = fl_ranking_precision(&whole, NULL),
                       binned = fl_ranking_precision(&pooled, NULL);
    assert_int_equal(pooled.pictures, whole.pictures);
    assert_true(exact.map > 0.2 && exact.map_50 < 0.9);
    assert_near(binned.map_50, exact.map_50, margin);
    assert_near(binned.map, exact.map, margin);
    fl_ranking_free(&whole);
    fl_ranking_free(&pooled);
}

TEST(pooled_histograms_score_as_the_whole_set_does) {
    check_pooling(1, 1, 30, 0.001);
    check_pooling(3, 4, 10, 0.001);
    check_pooling(80, 3, 400, 0.005); /* too many cells for the finest bins */
}

TEST(too_many_classes_for_a_message_leave_the_histogram_empty) {
    fl_ranking ranking;
    fl_histogram histogram;
    assert_ok(fl_ranking_start(&ranking, FL_HISTOGRAM_MAX_BYTES, &test_error));
    assert_ok(fl_histogram_make(&ranking, &histogram, &test_error));
    assert_int_equal(histogram.count, 0);
    free(histogram.numbers);
    fl_ranking_free(&ranking);
}

TEST(a_damaged_histogram_is_refused_whole_or_scores_within_range) {
    fl_random random = fl_random_stream(1, "damage", 0, 0);
    fl_ranking site, spare, pooled;
    fl_histogram histogram;
    assert_ok(fl_ranking_start(&site, 3, &test_error));
    assert_ok(fl_ranking_start(&spare, 3, &test_error));
    add_random_picture((fl_ranking *[]){&site, &spare}, &random);
    assert_ok(fl_histogram_make(&site, &histogram, &test_error));
    int refused = 0;
    for (int trial = 0; trial < 2000; trial++) {
        uint32_t *number = &histogram.numbers[fl_random_next(&random) % histogram.count], kept = *number;
        *number = (uint32_t)fl_random_next(&random) >> fl_random_next(&random) % 32;
        const size_t cut = trial % 4 == 0 ? fl_random_next(&random) % histogram.count : histogram.count;
        assert_ok(fl_ranking_start(&pooled, 3, &test_error));
        if (fl_histogram_pool(&pooled, (fl_histogram){histogram.numbers, cut}, &test_error) == FL_OK) {
            const double map = fl_ranking_precision(&pooled, NULL).map;
            assert_true(map >= 0 && map <= 1 + 1e-12);
        } else {
            assert_int_equal(pooled.count + pooled.pictures + pooled.objects[0], 0);
            refused++;
        }
        fl_ranking_free(&pooled);
        *number = kept;
    }
    assert_in_range(refused, 500, 1999);
    free(histogram.numbers);
    fl_ranking_free(&site);
    fl_ranking_free(&spare);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_second_detection_of_an_object_is_false),
        cmocka_unit_test(a_loose_box_counts_only_at_the_lower_thresholds),
        cmocka_unit_test(a_crowd_excuses_any_number_of_detections_and_a_difficult_object_one),
        cmocka_unit_test(only_classes_with_objects_are_averaged),
        cmocka_unit_test(pooled_histograms_score_as_the_whole_set_does),
        cmocka_unit_test(too_many_classes_for_a_message_leave_the_histogram_empty),
        cmocka_unit_test(a_damaged_histogram_is_refused_whole_or_scores_within_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
