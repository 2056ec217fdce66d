/* The source cannot be seeded, so each bound is at least eight deviations wide: a sound one fails a run less
 * often than once in 10^12. */
#include "privacy/noise.h"
#include "privacy/updates.h"
#include "tests/support/check.h"

#include <math.h>
#include <string.h>

enum { BLOCK = 4096 };

static void assert_binomial(double seen, double trials, double chance) {
    double slack = 8 * sqrt(trials * chance * (1 - chance)) + 16;
    if (fabs(seen - trials * chance) > slack)
        fail_msg("%g of %g, where %g is expected", seen, trials, trials * chance);
}

static double below(double x) {
    return erfc(-x / M_SQRT2) / 2;
}

TEST(normal_values_follow_the_curve_into_the_tails) {
    enum { BLOCKS = 4000, BINS = 96, PER_UNIT = 8 };
    static double values[BLOCK];
    double bins[BINS] = {0};
    double squares = 0;
    double neighbours = 0;
    fl_noise *noise = NULL;
    assert_ok(fl_noise_new(&noise, &test_error));
    for (int block = 0; block < BLOCKS; block++) {
        assert_ok(fl_noise_normal(noise, 2, values, BLOCK, &test_error));
        for (size_t i = 0; i < BLOCK; i++) {
            double x = values[i] / 2;
            bins[(int)fmin(fmax(x * PER_UNIT + BINS / 2.0, 0), BINS - 1)]++;
            squares += x * x;
            neighbours += x * values[(i + 1) % BLOCK] / 2;
        }
    }
    const double count = (double)BLOCKS * BLOCK;
    double so_far = 0;
    for (int bin = 0; bin < BINS; bin++) {
        double edge = (bin + 1 - BINS / 2.0) / PER_UNIT;
        assert_binomial(bins[bin], count, below(edge) - below(edge - 1.0 / PER_UNIT));
        assert_binomial(so_far += bins[bin], count, below(edge));
    }
    assert_true(fabs(squares / count - 1) < 8 * sqrt(2 / count));
    assert_true(fabs(neighbours / count) < 8 / sqrt(count));
    fl_noise_free(noise);
}

TEST(no_two_sources_agree_and_no_low_bit_is_stuck) {
    static float values[2][BLOCK];
    for (int i = 0; i < 2; i++) {
        fl_noise *noise = NULL;
        assert_ok(fl_noise_new(&noise, &test_error));
        assert_ok(fl_noise_normal_floats(noise, 1, values[i], BLOCK, &test_error));
        fl_noise_free(noise);
    }
    double same_sign = 0;
    double odd = 0;
    for (size_t i = 0; i < BLOCK; i++) {
        uint32_t bits = 0;
        memcpy(&bits, &values[0][i], sizeof bits);
        same_sign += (values[0][i] < 0) == (values[1][i] < 0);
        odd += bits & 1;
    }
    assert_binomial(same_sign, BLOCK, 0.5);
    assert_binomial(odd, BLOCK, 0.5);
}

TEST(a_poisson_sample_takes_each_member_on_its_own) {
    enum { MEMBERS = 6, DRAWS = 200000 };
    const double rate = 0.3;
    double seen[1 << MEMBERS] = {0};
    uint32_t taken[MEMBERS];
    size_t count = 0;
    fl_noise *noise = NULL;
    assert_ok(fl_noise_new(&noise, &test_error));
    for (int draw = 0; draw < DRAWS; draw++) {
        assert_ok(fl_noise_sample(noise, rate, MEMBERS, taken, &count, &test_error));
        unsigned set = 0;
        for (size_t i = 0; i < count; i++) {
            assert_true(taken[i] < MEMBERS && 1U << taken[i] > set);
            set |= 1U << taken[i];
        }
        seen[set]++;
    }
    for (unsigned set = 0; set < FL_COUNT(seen); set++) {
        int size = __builtin_popcount(set);
        assert_binomial(seen[set], DRAWS, pow(rate, size) * pow(1 - rate, MEMBERS - size));
    }
    assert_ok(fl_noise_sample(noise, 1, MEMBERS, taken, &count, &test_error));
    assert_int_equal(count, MEMBERS);
    assert_ok(fl_noise_sample(noise, 0, MEMBERS, taken, &count, &test_error));
    assert_int_equal(count, 0);
    fl_noise_free(noise);
}

TEST(a_rare_sample_of_a_huge_population_has_its_size) {
    static uint32_t taken[100000];
    size_t count = 0;
    fl_noise *noise = NULL;
    assert_ok(fl_noise_new(&noise, &test_error));
    assert_ok(fl_noise_sample(noise, 1e-5, UINT32_MAX, taken, &count, &test_error));
    assert_binomial((double)count, UINT32_MAX, 1e-5);
    fl_noise_free(noise);
}

TEST(a_clipped_update_is_within_the_norm_and_has_no_counters) {
    const fl_parts parts = {.statistics = 2, .variances = 3, .counters = 4, .size = 6};
    for (int power = -20; power < 120; power++) {
        float unit = ldexpf(1.1F, power);
        float delta[] = {2 * unit, -4 * unit, 5 * unit, 6 * unit, 7, 1};
        assert_true(fl_update_clip(delta, &parts, 0.7));
        double norm = 0;
        for (size_t i = 0; i < FL_COUNT(delta); i++)
            norm = hypot(norm, delta[i]);
        assert_true(norm <= 0.7 && fabs(norm / fmin(9.0 * unit, 0.7) - 1) < 1e-6);
        assert_true(delta[1] == -2 * delta[0] && delta[4] == 0 && delta[5] == 0);
    }
    const float unfit[] = {NAN, INFINITY};
    for (size_t i = 0; i < FL_COUNT(unfit); i++) {
        float delta[] = {1, unfit[i], 1, 1, 1, 1};
        assert_false(fl_update_clip(delta, &parts, 1));
        assert_memory_equal(delta, (float[6]){0}, sizeof delta);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(normal_values_follow_the_curve_into_the_tails),
        cmocka_unit_test(no_two_sources_agree_and_no_low_bit_is_stuck),
        cmocka_unit_test(a_poisson_sample_takes_each_member_on_its_own),
        cmocka_unit_test(a_rare_sample_of_a_huge_population_has_its_size),
        cmocka_unit_test(a_clipped_update_is_within_the_norm_and_has_no_counters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
