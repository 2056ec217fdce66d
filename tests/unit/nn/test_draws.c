/* Negatives and dropout masks come out as often as they claim to. */
#include "nn/layers/dropout.h"
#include "nn/sampler.h"
#include "tests/support/check.h"

#include <math.h>

enum { ITEMS = 50, DRAWS = 20000 };

/* Within 4.5 standard errors, which one fair count in 150,000 is not. */
static void assert_frequency(int64_t count, int64_t trials, double chance) {
    const double expected = (double)trials * chance;
    if (!(fabs((double)count - expected) <= 4.5 * sqrt(expected * (1 - chance))))
        fail_msg("it happened %g times, not about %g", (double)count, expected);
}

static void check_draws(const uint32_t *clicks, int64_t count, const double *chances) {
    fl_sampler sampler;
    assert_ok(fl_sampler_reserve(&sampler, ITEMS, count, &test_error));
    fl_sampler_set_frequencies(&sampler, clicks);
    fl_random random = fl_random_stream(1, "draws", 0, 0);
    int64_t listed[ITEMS] = {0}, found[ITEMS] = {0};
    for (int draw = 0; draw < DRAWS; draw++) {
        fl_sampler_draw(&sampler, &random);
        for (int64_t i = 0; i < count; i++) {
            assert_true(sampler.items[i] > (i ? sampler.items[i - 1] : -1) && sampler.items[i] < ITEMS);
            listed[sampler.items[i]]++;
        }
        for (int32_t item = 0; item < ITEMS; item++)
            found[item] += fl_sampler_drew(&sampler, item);
    }
    assert_memory_equal(found, listed, sizeof listed);
    for (int item = 0; item < ITEMS; item++) {
        assert_true(fabs(sampler.log_chances[item] - log(chances[item])) < 1e-6);
        assert_frequency(listed[item], DRAWS, chances[item]);
    }
    fl_sampler_free(&sampler);
}

TEST(items_never_clicked_are_equally_likely) {
    const int64_t counts[] = {1, 7, ITEMS - 1, ITEMS};
    for (size_t i = 0; i < FL_COUNT(counts); i++) {
        double chances[ITEMS];
        for (int item = 0; item < ITEMS; item++)
            chances[item] = (double)counts[i] / ITEMS;
        check_draws((const uint32_t[ITEMS]){0}, counts[i], chances);
    }
}

/* Counts of 15 and 255 weigh 8 and 64. Once the largest is capped, 64 is capped too; the other four draws are
 * shared among a weight of 8 and 47 of 1, where 8 falls short of certain. */
TEST(a_popular_item_is_likelier_up_to_certainty) {
    const uint32_t clicks[ITEMS] = {[3] = UINT32_MAX, [20] = 15, [ITEMS - 1] = 255};
    double chances[ITEMS];
    for (int item = 0; item < ITEMS; item++)
        chances[item] = clicks[item] > 15 ? 1 : (clicks[item] ? 8 : 1) * 4.0 / 55;
    check_draws(clicks, 6, chances);
    for (int item = 0; item < ITEMS; item++)
        chances[item] = 1;
    check_draws(clicks, ITEMS, chances);
}

TEST(dropout_keeps_its_share_whatever_a_neighbour_does) {
    enum { ROWS = 500, SIZE = 200, NEIGHBOURS = 4 };
    const double fraction = 0.3;
    int64_t kept = 0, both[NEIGHBOURS] = {0};
    fl_random random = fl_random_stream(1, "keys", 0, 0);
    const uint64_t key = fl_random_next(&random), next_key = fl_random_next(&random);
    for (int64_t row = 0; row < ROWS; row += 2) {
        const fl_mask mask = fl_mask_of_row(key, 2, row, fraction);
        const fl_mask others[NEIGHBOURS] = {mask, fl_mask_of_row(key, 2, row + 1, fraction),
                                            fl_mask_of_row(key, 4, row, fraction),
                                            fl_mask_of_row(next_key, 2, row, fraction)};
        for (uint32_t i = 0; i < SIZE; i += 2) {
            kept += fl_mask_keeps(mask, i);
            for (int other = 0; other < NEIGHBOURS; other++)
                both[other] += fl_mask_keeps(mask, i) && fl_mask_keeps(others[other], i + (other == 0));
        }
    }
    assert_frequency(kept, ROWS * SIZE / 4, 0.7);
    for (int other = 0; other < NEIGHBOURS; other++)
        assert_frequency(both[other], ROWS * SIZE / 4, 0.49);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_never_clicked_are_equally_likely),
        cmocka_unit_test(a_popular_item_is_likelier_up_to_certainty),
        cmocka_unit_test(dropout_keeps_its_share_whatever_a_neighbour_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
