#include "base/moments.h"
#include "base/random.h"
#include "datasets/text/numbers.h"
#include "scoring/roc.h"
#include "tests/support/check.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

TEST(numbers_read_as_people_mean_them) {
    static const struct {
        const char *text;
        double value;
    } cases[] = {{"12", 12},
                 {"-1.5", -1.5},
                 {"+1,5", 1.5},
                 {".7", 0.7},
                 {"0,123", 0.123},
                 {"1234,567", 1234.567},
                 {"1,234.5", 1234.5},
                 {"1.234,5", 1234.5},
                 {"1,234,567", 1234567},
                 {"1 234,567", 1234.567},
                 {"1'234.5", 1234.5},
                 {"1\u00A0234", 1234},
                 {"1,5E+03", 1500},
                 {"1.234e2", 123.4},
                 {"\u22122", -2},
                 {"7%", 0.07},
                 {"7,5 %", 0.075},
                 {"-$1,200.50", -1200.5},
                 {"12,50 \u20AC", 12.5},
                 {"(1,200.50)", -1200.5},
                 {"($12)", -12},
                 {"$ (12)", -12},
                 {"(7%)", -0.07},
                 {"1.200,50-", -1200.5},
                 {"12,50- \u20AC", -12.5},
                 {"5.", 5}};
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        fl_number number = fl_number_read(cases[i].text, 0);
        if (!number.valid || number.ambiguous || number.value != cases[i].value)
            fail_msg("%s was read as %g", cases[i].text, number.value);
    }
    static const char *const words[] = {"",         ".",     "-",     "1,",    "1.2.3", "1,23,4",
                                        "12 34",    "1e",    "inf",   "1e999", "0x1F",  "2024-01-02",
                                        "1.234.56", "12:30", "5 kg",  "--1",   "(1",    "1)",
                                        "(-1)",     "()",    "-1.5-", "2-",    "5%%",   "5 "};
    for (size_t i = 0; i < FL_COUNT(words); i++)
        if (fl_number_read(words[i], 0).valid)
            fail_msg("%s was read as a number", words[i]);
    assert_true(fl_number_read("1,234", 0).ambiguous && fl_number_read("1.234", 0).ambiguous);
}

TEST(any_number_reads_back_with_either_mark_and_any_grouping) {
    fl_random random = fl_random_stream(1, "numbers", 0, 0);
    for (int trial = 0; trial < 20000; trial++) {
        char plain[64];
        char written[96] = "";
        char mark = fl_random_below(&random, 2) ? '.' : ',';
        const char *groupers[] = {"", mark == '.' ? "," : ".", " ", "'", "\u202F"};
        const char *grouper = groupers[fl_random_below(&random, FL_COUNT(groupers))];
        fl_format(plain, sizeof plain, "%.*f", (int)fl_random_below(&random, 6),
                  pow(10, 12 * fl_random_uniform(&random) - 2));
        size_t whole = strcspn(plain, ".");
        for (size_t i = 0; plain[i]; i++)
            fl_append(written, sizeof written, "%s%c",
                      i > 0 && i < whole && (whole - i) % 3 == 0 ? grouper : "",
                      i == whole ? mark : plain[i]);
        fl_number unaided = fl_number_read(written, 0);
        assert_true(fl_number_read(written, mark).value == strtod(plain, NULL));
        assert_true(unaided.ambiguous || unaided.value == strtod(plain, NULL));
        assert_true(unaided.ambiguous || !unaided.mark || unaided.mark == mark);
    }
}

TEST(moments_of_any_division_into_sites_are_those_of_the_whole) {
    enum { COUNT = 500 };
    for (uint64_t seed = 0; seed < 100; seed++) {
        fl_random random = fl_random_stream(seed, "moments", 0, 0);
        double offset = pow(10, (double)(seed % 10));
        double sums[2] = {0}; /* of small whole numbers, and so exact */
        fl_moments sites[7] = {{0}};
        for (int i = 0; i < COUNT; i++) {
            double value = (double)fl_random_below(&random, 10);
            fl_moments_add(&sites[fl_random_below(&random, 1 + seed % 7)], offset + value);
            sums[0] += value;
            sums[1] += value * value;
        }
        fl_moments pooled = {0};
        for (size_t site = 0; site < FL_COUNT(sites); site++) {
            assert_true(fl_moments_are_possible(sites[site], COUNT));
            fl_moments_merge(&pooled, sites[site]);
        }
        fl_scale scale = fl_moments_scale(pooled);
        assert_true(fabs(scale.mean - offset - sums[0] / COUNT) < 1e-5);
        assert_true(fabs(scale.deviation - sqrt(sums[1] / COUNT - pow(sums[0] / COUNT, 2))) < 1e-5);
    }
    assert_true(fl_moments_scale((fl_moments){9, 0.1, 0}).deviation == 1);
    const fl_moments impossible[] = {{NAN, 0, 0}, {1, NAN, 0}, {1, 0, INFINITY},
                                     {1, 0, -1},  {11, 0, 0},  {1, 1e300, 0}};
    for (size_t i = 0; i < FL_COUNT(impossible); i++)
        assert_false(fl_moments_are_possible(impossible[i], 10));
}

static double count_wins(const float *scores, const bool *positive, size_t count) {
    double wins = 0;
    double pairs = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; positive[i] && j < count; j++) {
            pairs += !positive[j];
            wins += positive[j] ? 0 : scores[i] > scores[j] ? 1 : scores[i] == scores[j] ? 0.5 : 0;
        }
    }
    return wins / pairs;
}

TEST(pooled_histograms_give_the_area_of_all_the_scores) {
    enum { COUNT = 600, SITES = 3 };
    for (uint64_t seed = 0; seed < 30; seed++) {
        fl_random random = fl_random_stream(seed, "scores", 0, 0);
        float scores[COUNT];
        bool positive[COUNT];
        fl_roc sites[SITES] = {0};
        fl_roc whole = {0};
        fl_roc pooled = {0};
        for (size_t i = 0; i < COUNT; i++) {
            positive[i] = i % SITES == 0 || fl_random_below(&random, 3) == 0;
            double score = 4 * fl_random_uniform(&random) - 2 + positive[i];
            scores[i] = (float)((seed % 2 ? round(score) : score) * pow(10, (double)seed - 15));
            assert_ok(fl_roc_add(&sites[i % SITES], scores[i], positive[i], &test_error));
            assert_ok(fl_roc_add(&whole, scores[i], positive[i], &test_error));
        }
        assert_true(isnan(fl_roc_area(&sites[0])));
        for (size_t site = 0; site < SITES; site++) {
            fl_histogram histogram;
            assert_ok(fl_roc_histogram(&sites[site], &histogram, &test_error));
            assert_ok(fl_roc_pool(&pooled, histogram, &test_error));
            free(histogram.numbers);
            fl_roc_free(&sites[site]);
        }
        double area = count_wins(scores, positive, COUNT);
        assert_true(fabs(fl_roc_area(&whole) - area) < 1e-12 && fabs(fl_roc_area(&pooled) - area) < 1e-4);
        fl_roc_free(&whole);
        fl_roc_free(&pooled);
    }
}

TEST(a_histogram_fits_a_message_and_a_malformed_one_is_refused) {
    fl_random random = fl_random_stream(1, "wide scores", 0, 0);
    fl_roc roc = {0};
    for (int i = 0; i < 100000; i++)
        assert_ok(fl_roc_add(&roc, (float)exp(100 * fl_random_uniform(&random) - 50), i % 2, &test_error));
    fl_histogram histogram;
    assert_ok(fl_roc_histogram(&roc, &histogram, &test_error));
    assert_in_range(histogram.count, 1000, FL_HISTOGRAM_MAX_BYTES);
    free(histogram.numbers);
    uint32_t malformed[][4] = {{32, 0, 1, 1}, {20, 4096, 1, 1}};
    for (size_t i = 0; i < FL_COUNT(malformed); i++)
        assert_rejected(fl_roc_pool(&roc, (fl_histogram){malformed[i], 4}, &test_error), "malformed");
    assert_rejected(fl_roc_pool(&roc, (fl_histogram){(uint32_t[]){12, 0, 1}, 3}, &test_error), "malformed");
    assert_true(roc.samples == 100000);
    fl_roc_free(&roc);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_read_as_people_mean_them),
        cmocka_unit_test(any_number_reads_back_with_either_mark_and_any_grouping),
        cmocka_unit_test(moments_of_any_division_into_sites_are_those_of_the_whole),
        cmocka_unit_test(pooled_histograms_give_the_area_of_all_the_scores),
        cmocka_unit_test(a_histogram_fits_a_message_and_a_malformed_one_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
