/* What nn/ allocates, and when. The linker sends its calls to the allocator through the functions below. */
#include "trial.h"

#include <stdatomic.h>
#include <stdlib.h>

static atomic_size_t allocated;

void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size), *__wrap_realloc(void *old, size_t size);

void *__wrap_malloc(size_t size) {
    allocated += size;
    return __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    allocated += count * size;
    return __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size) {
    allocated += size;
    return __real_realloc(old, size);
}

TEST(a_step_on_sessions_allocates_nothing) {
    for (size_t i = 0; i < TRIAL_RECOMMENDERS * TRIAL_PATHS; i++) {
        trial subject = trial_of_gru4rec(trial_recommenders[i / TRIAL_PATHS], 1);
        fl_network *network = trial_network(&subject, trial_paths[i % TRIAL_PATHS], 2,
                                            &trial_optimizers[TRIAL_OPTIMIZERS - 1 - i / TRIAL_PATHS]);
        const size_t before = allocated;
        for (int64_t size = 1; network && size <= TRIAL_BATCH; size += 6) {
            trial_step(&subject, network, size, 0.1);
            trial_evaluate(&subject, network, size);
        }
        assert_true(before > 0 && allocated == before);
        fl_network_free(network);
        trial_free(&subject);
    }
}

static size_t bytes_for_clicks(trial *subject, int64_t clicks) {
    subject->max_clicks = clicks;
    const size_t before = allocated;
    fl_network_free(trial_network(subject, "portable", 1, &trial_optimizers[0]));
    return allocated - before;
}

/* One click's scores would take 200,000 bytes. */
TEST(memory_for_a_click_does_not_grow_with_the_items) {
    trial subject = trial_of_gru4rec(
        (trial_recommender){.items = 50000, .embedding = 16, .hidden = 16, .layers = 1, .longest = 2}, 1);
    const size_t few = bytes_for_clicks(&subject, 1000), many = bytes_for_clicks(&subject, 5000);
    assert_true(few < 64 << 20);
    assert_true(many > few && (many - few) / 4000 < 2000);
    trial_free(&subject);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_on_sessions_allocates_nothing),
        cmocka_unit_test(memory_for_a_click_does_not_grow_with_the_items),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
