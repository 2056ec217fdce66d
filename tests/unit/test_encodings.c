#include "net/encodings/encoding.h"
#include "tests/support/check.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 3 * FL_BLOCK_VALUES + 50 };

static const char *const names[] = {"bf16", "int8", "rows", "topk"};
static float given[MOST], frame[MOST], taken[MOST];

/* Stretches of zeros and of values, of every length and many magnitudes. */
static void fill(fl_random *random, float *values, size_t count) {
    uint64_t longest = 1 + fl_random_below(random, 1U << fl_random_below(random, 14));
    double size = ldexp(1, (int)fl_random_below(random, 160) - 150);
    for (size_t at = 0; at < count;) {
        bool zero = fl_random_below(random, 2);
        for (size_t left = 1 + fl_random_below(random, longest); left > 0 && at < count; left--)
            values[at++] = zero ? 0 : (float)(size * fl_random_normal(random));
    }
}

/* Sends the values from `at` on as one frame, which stays in `frame`. Returns its size. */
static size_t send(const fl_encoding *encoding, size_t at, size_t count, size_t parameters,
                   fl_random *random) {
    uint8_t *scratch = malloc(fl_frame_scratch_size(count));
    memcpy(frame, given + at, count * sizeof(float));
    size_t size = fl_frame_encode(encoding, frame, count, parameters, random, scratch);
    free(scratch);
    size_t place = 0;
    assert_true(size <= count * sizeof(float));
    if (size == count * sizeof(float))
        memcpy(taken + at, frame, size);
    else
        assert_null(fl_frame_decode(encoding, frame, size, taken + at, count, parameters, &place));
    return size;
}

TEST(what_arrives_is_near_what_was_sent_however_it_is_cut) {
    static float whole[MOST];
    for (uint64_t seed = 0; seed < 400; seed++) {
        fl_random random = fl_random_stream(seed, "test", 0, 0);
        const fl_encoding *encoding = fl_encoding_find(names[seed % FL_COUNT(names)]);
        size_t count =
            1 + fl_random_below(&random, 3) * FL_BLOCK_VALUES + fl_random_below(&random, seed % 3 ? 4 : 4096);
        size_t parameters = seed % 5 ? count : fl_random_below(&random, count);
        fill(&random, given, count);
        send(encoding, 0, count, parameters, &(fl_random){seed});
        memcpy(whole, taken, sizeof whole);
        fl_random stream = {seed};
        for (size_t at = 0; at < count; at += FL_BLOCK_VALUES) {
            fl_range block = {(int64_t)at, (int64_t)FL_MIN(FL_BLOCK_VALUES, count - at)};
            size_t rounded = fl_range_before(block, (int64_t)parameters);
            send(encoding, at, (size_t)block.size, rounded, &stream);
            double most = 0;
            for (size_t i = at; i < at + rounded; i++)
                most = fmax(most, fabsf(given[i]));
            for (size_t i = at; i < at + (size_t)block.size; i++) {
                double allowed = i >= parameters || given[i] == 0 ? 0
                                 : encoding == &fl_encoding_int8  ? most / 126.99 + 0x1p-142
                                 : encoding == &fl_encoding_bf16  ? fabsf(given[i]) / 256 + 0x1p-134
                                                                  : 0;
                assert_true(fabs((double)taken[i] - given[i]) <= allowed);
            }
        }
        assert_memory_equal(whole, taken, count * sizeof(float));
    }
}

TEST(int8_is_right_on_average_even_far_below_one_level) {
    enum { COUNT = 64, TRIALS = 20000 };
    double sums[COUNT] = {0};
    for (size_t i = 0; i < COUNT; i++)
        given[i] = (float)((i % 2 ? -127 : 127) * pow(0.87, (double)i));
    for (uint64_t round = 0; round < TRIALS; round++) {
        fl_random random = fl_random_stream(1, "rounding", 0, round);
        send(&fl_encoding_int8, 0, COUNT, COUNT, &random);
        for (size_t i = 0; i < COUNT; i++)
            sums[i] += taken[i];
    }
    for (size_t i = 0; i < COUNT; i++) {
        double chance = given[i] - floorf(given[i]);
        assert_true(fabs(sums[i] / TRIALS - given[i]) <= 4.5 * sqrt(chance * (1 - chance) / TRIALS));
    }
}

/* Small whole numbers add exactly, and tie often. */
TEST(topk_sends_the_largest_with_ties_in_order_and_loses_nothing) {
    enum { COUNT = 5000 };
    static const double fractions[] = {1e-6, 0.01, 0.3, 1};
    static const size_t expected[] = {1, 50, 1500, COUNT};
    for (size_t trial = 0; trial < FL_COUNT(fractions); trial++) {
        fl_random random = {trial};
        float residual[COUNT] = {0};
        float owed[COUNT] = {0};
        for (int round = 0; round < 30; round++) {
            size_t nonzero = 0;
            for (size_t i = 0; i < COUNT; i++) {
                given[i] = (float)fl_random_below(&random, 9) - 4;
                owed[i] += given[i];
                nonzero += owed[i] != 0;
            }
            fl_encoding_topk.withhold(given, residual, COUNT, fractions[trial]);
            send(&fl_encoding_topk, 0, COUNT, COUNT, NULL);
            size_t sent = 0;
            float least_sent = INFINITY;
            float most_kept = 0;
            for (size_t i = 0; i < COUNT; i++) {
                owed[i] -= taken[i];
                assert_true(owed[i] == residual[i] && (taken[i] == 0 || residual[i] == 0));
                most_kept = fmaxf(most_kept, fabsf(residual[i]));
                if (taken[i] == 0)
                    continue;
                assert_true(fabsf(taken[i]) > most_kept);
                least_sent = fminf(least_sent, fabsf(taken[i]));
                sent++;
            }
            assert_true(least_sent >= most_kept);
            assert_int_equal(sent, FL_MIN(expected[trial], nonzero));
        }
    }
}

TEST(a_frame_that_is_cut_short_or_added_to_is_refused) {
    enum { COUNT = FL_BLOCK_VALUES + 300 };
    for (size_t i = 0; i < COUNT; i++)
        given[i] = i / 20 % 30 == 0 ? (float)i : 0;
    for (size_t i = 0; i < FL_COUNT(names); i++) {
        const fl_encoding *encoding = fl_encoding_find(names[i]);
        size_t size = send(encoding, 0, COUNT, COUNT - 3, &(fl_random){1});
        size_t place = 0;
        for (size_t wrong = 0; wrong < size + 5; wrong++)
            assert_int_equal(fl_frame_decode(encoding, frame, wrong, taken, COUNT, COUNT - 3, &place) == NULL,
                             wrong == size);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_arrives_is_near_what_was_sent_however_it_is_cut),
        cmocka_unit_test(int8_is_right_on_average_even_far_below_one_level),
        cmocka_unit_test(topk_sends_the_largest_with_ties_in_order_and_loses_nothing),
        cmocka_unit_test(a_frame_that_is_cut_short_or_added_to_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
