#include "privacy/budget.h"
#include "tests/support/check.h"

#include <math.h>
#include <string.h>

enum { SAMPLES = 1000 };

/* The job is freed, since a budget keeps nothing of it. */
static fl_status open_budget(fl_budget *budget, fl_folder_store *store, const char *folder,
                             const char *rest) {
    char text[256];
    fl_format(text, sizeof text, "{model: lenet, data: {path: x}, local: {batch_size: 10}, %s}", rest);
    fl_job job = {0};
    assert_ok(fl_recipe_parse(&job.recipe, text, strlen(text), "job.yaml", &test_error));
    assert_ok(fl_recipe_resolve(&job.recipe, false, &test_error));
    assert_ok(fl_folder_store_init(store, scratch_path(folder), &test_error));
    fl_status status = fl_budget_open(budget, &job, SAMPLES, &store->store, NULL, &test_error);
    fl_job_free(&job);
    return status;
}

TEST(a_budget_pays_for_the_planned_rounds_and_no_more) {
    for (int rounds = 1; rounds <= 9; rounds += 4) {
        char folder[16];
        char recipe[96];
        fl_format(folder, sizeof folder, "rounds%d", rounds);
        fl_format(recipe, sizeof recipe, "rounds: %d, privacy: {dp: {level: sample, epsilon: 2}}", rounds);
        fl_budget budget;
        fl_folder_store store;
        for (int round = 1; round <= rounds; round++) {
            assert_ok(open_budget(&budget, &store, folder, recipe));
            assert_true(fl_budget_affords(&budget, 1));
            assert_ok(fl_budget_charge(&budget, 1, 1, (uint64_t)round, &test_error));
        }
        assert_true(budget.epsilon > 1.99 && budget.epsilon <= 2);
        assert_false(fl_budget_affords(&budget, 1));
        assert_failed(fl_budget_charge(&budget, 1, 1, 1, &test_error), "is spent");
        assert_ok(fl_budget_check(&budget, (uint64_t)rounds, &test_error));
        assert_failed(fl_budget_check(&budget, (uint64_t)rounds + 1, &test_error), "older copy");
    }
}

TEST(more_settings_than_entries_are_never_undercounted) {
    enum { JOBS = FL_LEDGER_ENTRIES + 4 };
    fl_spending spent[JOBS];
    for (size_t i = 0; i < JOBS; i++) {
        char recipe[96];
        spent[i] = (fl_spending){0.01, 1 + (double)(i * 7 % JOBS) / 8, 100};
        fl_format(recipe, sizeof recipe, "privacy: {dp: {level: sample, noise: %g}}", spent[i].noise);
        fl_budget budget;
        fl_folder_store store;
        assert_ok(open_budget(&budget, &store, "many", recipe));
        assert_ok(fl_budget_charge(&budget, 1, 1, 1, &test_error));
        double exact = fl_epsilon(spent, i + 1, 1e-5);
        assert_true(i < FL_LEDGER_ENTRIES ? budget.epsilon == exact : budget.epsilon > exact);
    }
}

TEST(a_charge_that_cannot_be_written_fails_and_changes_nothing) {
    fl_budget budget;
    fl_folder_store store;
    assert_ok(open_budget(&budget, &store, "blocked/state", "privacy: {dp: {level: sample, noise: 1}}"));
    assert_ok(fl_file_write(scratch_path("blocked"), "", 0, &test_error));
    assert_int_not_equal(fl_budget_charge(&budget, 1, 1, 1, &test_error), FL_OK);
    assert_true(budget.epsilon == 0 && budget.spent.turns == 0);
}

TEST(a_ledger_of_impossible_figures_is_refused) {
    const fl_spent ledgers[] = {{.count = FL_LEDGER_ENTRIES + 1},
                                {.count = 1, .entries = {{NAN, 1, 1}}},
                                {.count = 1, .entries = {{0.5, 0, 1}}},
                                {.count = 1, .entries = {{0.5, 1, -1}}}};
    for (size_t i = 0; i < FL_COUNT(ledgers); i++) {
        fl_budget budget;
        fl_folder_store store;
        assert_ok(fl_folder_store_init(&store, scratch_path("odd"), &test_error));
        assert_ok(store.store.put(&store.store, FL_LEDGER_FILE, &ledgers[i], sizeof *ledgers, &test_error));
        assert_failed(open_budget(&budget, &store, "odd", "privacy: {dp: {level: sample, noise: 1}}"),
                      "corrupt");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_budget_pays_for_the_planned_rounds_and_no_more),
        cmocka_unit_test(more_settings_than_entries_are_never_undercounted),
        cmocka_unit_test(a_charge_that_cannot_be_written_fails_and_changes_nothing),
        cmocka_unit_test(a_ledger_of_impossible_figures_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
