#include "base/random.h"
#include "base/slices.h"
#include "job/fixed_point.h"
#include "scheduler/cohort.h"
#include "tests/support/check.h"

#include <math.h>
#include <string.h>

enum { VALUES = 2 * FL_BLOCK_VALUES + 13, UPDATES = 9 };

static float deltas[UPDATES][VALUES];

static void draw_deltas(fl_random *random) {
    for (size_t i = 0; i < UPDATES; i++)
        for (size_t j = 0; j < VALUES; j++)
            deltas[i][j] = (float)(fl_random_normal(random) * pow(10, (double)(j % 9) - 6));
}

TEST(the_mean_of_the_survivors_is_right_and_the_same_in_any_order) {
    static uint64_t sum[VALUES];
    static float zeros[VALUES];
    static float first[VALUES];
    static float again[VALUES];
    fl_random random = {3};
    draw_deltas(&random);
    uint32_t order[UPDATES];
    uint64_t weights[UPDATES];
    uint64_t counted = 0;
    for (uint32_t i = 0; i < UPDATES; i++) {
        order[i] = i;
        counted += weights[i] = 1 + fl_random_below(&random, 1000000);
    }
    uint64_t total = counted + 654321;
    for (int trial = 0; trial < 10; trial++) {
        fl_random_shuffle(&random, order, UPDATES);
        for (size_t i = 0; i < UPDATES; i++)
            fl_fixed_add(sum, deltas[order[i]], VALUES, weights[order[i]], total);
        fl_fixed_apply(trial == 0 ? first : again, zeros, sum, VALUES, counted, total);
        assert_memory_equal(first, trial == 0 ? first : again, sizeof first);
    }
    for (size_t j = 0; j < VALUES; j++) {
        long double mean = 0;
        for (size_t i = 0; i < UPDATES; i++)
            mean += (long double)deltas[i][j] * weights[i] / counted;
        assert_true(fabsl(first[j] - mean) <= 0x1p-24 * fabsl(mean) + UPDATES * 0x1p-40);
    }
}

TEST(the_largest_deltas_do_not_wrap) {
    float largest = nextafterf(FL_DELTA_LIMIT, 0);
    float extremes[] = {largest, -largest};
    float mean[2] = {0};
    uint64_t sum[2] = {0};
    assert_int_equal(fl_fixed_find_unfit(extremes, 2), 2);
    for (int i = 0; i < 1000; i++)
        fl_fixed_add(sum, extremes, 2, UINT32_MAX, 1000 * (uint64_t)UINT32_MAX);
    fl_fixed_apply(mean, mean, sum, 2, 1, 1);
    assert_memory_equal(mean, extremes, sizeof mean);
}

TEST(sums_are_rounded_as_the_casts_of_c_round_them) {
    static uint64_t sum[VALUES];
    static float after[VALUES];
    static float expected[VALUES];
    static const float zeros[VALUES];
    fl_random random = {6};
    for (uint64_t total = 1; total < 50; total++) { /* a power of two makes many ties */
        for (size_t j = 0; j < VALUES; j++)
            deltas[0][j] = ldexpf((float)fl_random_below(&random, 1 << 24) - 0x1p23f, (int)(j % 70) - 71);
        fl_fixed_add(sum, deltas[0], VALUES, 1, total);
        for (size_t j = 0; j < VALUES; j++) {
            assert_true(sum[j] == (uint64_t)llrint((double)deltas[0][j] * (0x1p40 / (double)total)));
            sum[j] ^= fl_random_next(&random) >> (j % 64);
            expected[j] = (float)((double)(int64_t)sum[j] * ((double)total * 0x1p-40));
        }
        fl_fixed_apply(after, zeros, sum, VALUES, 1, total);
        assert_memory_equal(after, expected, sizeof after);
    }
}

TEST(an_unfit_value_is_found_wherever_it_is) {
    const float unfit[] = {NAN, -NAN, INFINITY, -INFINITY, FL_DELTA_LIMIT, -FL_DELTA_LIMIT};
    for (size_t place = 0; place < 100; place++) {
        float delta[100] = {0};
        delta[place] = unfit[place % FL_COUNT(unfit)];
        assert_int_equal(fl_fixed_find_unfit(delta, FL_COUNT(delta)), place);
    }
}

TEST(a_norm_is_the_same_on_any_number_of_servers) {
    draw_deltas(&(fl_random){4});
    long double squares = 0;
    for (size_t j = 0; j < VALUES; j++)
        squares += (long double)deltas[0][j] * deltas[0][j];
    fl_squares whole = fl_fixed_squares(deltas[0], VALUES);
    assert_true(fabsl(fl_fixed_norm(whole) / sqrtl(squares) - 1) < 1e-12);
    for (uint32_t servers = 2; servers < 6; servers++) {
        fl_squares parts = 0;
        for (uint32_t server = 0; server < servers; server++) {
            fl_range slice = fl_slice(&(fl_slicing){VALUES, servers, FL_CHUNK_VALUES}, server);
            parts += fl_fixed_squares(deltas[0] + slice.begin, (size_t)slice.size);
        }
        assert_true(parts == whole);
    }
}

TEST(slices_are_even_and_their_chunks_cover_each_value_once) {
    fl_random random = {5};
    for (int trial = 0; trial < 300; trial++) {
        fl_slicing slicing = {1 + (int64_t)fl_random_below(&random, (uint64_t)1 << (1 + trial % 33)),
                              1 + (uint32_t)fl_random_below(&random, 20), FL_CHUNK_VALUES};
        int64_t next = 0;
        for (uint32_t server = 0; server < slicing.servers; server++) {
            assert_true(fabs((double)fl_slice(&slicing, server).size -
                             (double)slicing.values / slicing.servers) < 2 * FL_BLOCK_VALUES);
            for (uint32_t chunk = 0; chunk < fl_slice_chunks(&slicing, server); chunk++) {
                fl_range range = fl_slice_chunk(&slicing, server, chunk);
                assert_true(range.begin == next && next % FL_BLOCK_VALUES == 0 && range.size > 0 &&
                            range.size <= FL_CHUNK_VALUES);
                next += range.size;
            }
        }
        assert_int_equal(next, slicing.values);
    }
}

TEST(every_cohort_is_equally_likely) {
    int seen[1 << 5] = {0};
    for (uint64_t round = 0; round < 20000; round++) {
        fl_random random = fl_random_stream(1, "cohort", 0, round);
        uint32_t drawn[3];
        assert_true(fl_cohort_draw(&random, 5, 3, drawn));
        assert_true(drawn[0] < drawn[1] && drawn[1] < drawn[2] && drawn[2] < 5);
        seen[(1 << drawn[0] | 1 << drawn[1] | 1 << drawn[2]) % 32]++;
    }
    for (unsigned members = 0; members < FL_COUNT(seen); members++)
        if (__builtin_popcount(members) == 3)
            assert_in_range(seen[members], 1830, 2170); /* 2,000, give or take four deviations */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_mean_of_the_survivors_is_right_and_the_same_in_any_order),
        cmocka_unit_test(the_largest_deltas_do_not_wrap),
        cmocka_unit_test(sums_are_rounded_as_the_casts_of_c_round_them),
        cmocka_unit_test(an_unfit_value_is_found_wherever_it_is),
        cmocka_unit_test(a_norm_is_the_same_on_any_number_of_servers),
        cmocka_unit_test(slices_are_even_and_their_chunks_cover_each_value_once),
        cmocka_unit_test(every_cohort_is_equally_likely),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
