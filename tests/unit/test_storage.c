#include "scheduler/journal.h"
#include "server/checkpoint.h"
#include "tests/support/check.h"
#include "trainer/client/turn_state.h"

#include <string.h>

static fl_store *open_store(const char *name) {
    static fl_folder_store store;
    assert_ok(fl_folder_store_init(&store, scratch_path(name), &test_error));
    return &store.store;
}

TEST(every_flipped_bit_and_every_cut_of_a_record_is_caught) {
    fl_store *store = open_store("bits");
    char read[12];
    assert_ok(store->put(store, "record", "twelve bytes", sizeof read, &test_error));
    fl_text sound = {0};
    assert_ok(fl_file_read(scratch_path("bits/record"), 100, &sound, &test_error));
    for (size_t bit = 0; bit < 8 * sound.size; bit++) {
        ((unsigned char *)sound.data)[bit / 8] ^= 1U << bit % 8;
        assert_ok(fl_file_write(scratch_path("bits/record"), sound.data, sound.size, &test_error));
        assert_failed(store->get(store, "record", read, sizeof read, &test_error), "checksum");
        ((unsigned char *)sound.data)[bit / 8] ^= 1U << bit % 8;
    }
    for (size_t size = 0; size < sound.size; size++) {
        assert_ok(fl_file_write(scratch_path("bits/record"), sound.data, size, &test_error));
        assert_failed(store->get(store, "record", read, sizeof read, &test_error), "truncated");
    }
    assert_ok(fl_file_write(scratch_path("bits/renamed"), sound.data, sound.size, &test_error));
    assert_failed(store->get(store, "renamed", read, sizeof read, &test_error), "checksum");
    fl_text_free(&sound);
}

TEST(checkpoints_of_any_servers_serve_any_others_but_never_another_history) {
    enum { VALUES = 5 * FL_BLOCK_VALUES + 3 };
    static float weights[VALUES];
    static float read[VALUES];
    for (size_t i = 0; i < VALUES; i++)
        weights[i] = (float)i;
    fl_store *store = open_store("slices");
    for (uint32_t before = 1; before <= 7; before++) {
        fl_checkpoint_id id = {.run = 1, .generation = before, .round = 9};
        assert_failed(fl_checkpoint_read(&store, 1, id, (fl_range){0, VALUES}, read, &test_error),
                      "no checkpoint of round 9");
        for (uint32_t server = 0; server < before; server++) {
            fl_range slice = fl_slice(&(fl_slicing){VALUES, before, FL_CHUNK_VALUES}, server);
            assert_ok(fl_checkpoint_write(store, id, slice, weights + slice.begin, &test_error));
        }
        for (uint32_t after = 1; after <= 7; after++) {
            memset(read, 0, sizeof read);
            for (uint32_t server = 0; server < after; server++) {
                fl_range slice = fl_slice(&(fl_slicing){VALUES, after, FL_CHUNK_VALUES}, server);
                assert_ok(fl_checkpoint_read(&store, 1, id, slice, read + slice.begin, &test_error));
            }
            assert_memory_equal(read, weights, sizeof read);
        }
    }
}

TEST(pruning_keeps_what_is_listed_and_other_runs) {
    fl_store *store = open_store("pruned");
    fl_checkpoint_id ids[] = {{1, 1, 5, false}, {2, 1, 4, false}, {1, 1, 4, false}, {1, 2, 5, false}};
    float value = 0;
    for (size_t i = 0; i < FL_COUNT(ids); i++)
        assert_ok(fl_checkpoint_write(store, ids[i], (fl_range){0, 1}, &value, &test_error));
    assert_ok(store->put(store, ".round000005-1-1-0-1.checkpoint.partial", "", 0, &test_error));
    assert_ok(store->put(store, ".partial", "", 0, &test_error));
    fl_checkpoint_prune(store, 1, ids, 1);
    for (size_t i = 0; i < FL_COUNT(ids); i++)
        assert_int_equal(
            fl_checkpoint_read(&store, 1, ids[i], (fl_range){0, 1}, &value, &test_error) == FL_OK, i < 2);
    assert_false(fl_exists(scratch_path("pruned/.round000005-1-1-0-1.checkpoint.partial")));
    assert_true(fl_exists(scratch_path("pruned/.partial")));
}

TEST(a_trainer_keeps_its_state_as_far_back_as_the_oldest_checkpoint) {
    static const struct {
        int64_t round;
        bool kept;
    } turns[] = {{1, false}, {3, true}, {6, true}, {8, true}, {9, false}};
    fl_store *store = open_store("turns");
    char byte = 0;
    for (size_t i = 0; i < FL_COUNT(turns); i++)
        assert_ok(fl_turn_state_save(store, 1, turns[i].round, &byte, 1, &test_error));
    fl_turn_state_prune(store, 1, 8, 5);
    for (size_t i = 0; i < FL_COUNT(turns); i++)
        assert_int_equal(fl_turn_state_load(store, 1, turns[i].round, &byte, 1, &test_error) == FL_OK,
                         turns[i].kept);
}

TEST(a_commit_is_all_or_nothing_and_belongs_to_one_job) {
    uint8_t job[FL_JOB_ID_BYTES] = {1};
    fl_journal *journal = NULL;
    assert_ok(fl_journal_open(scratch_path("journal"), job, 7, &journal, &test_error));
    fl_round_record first = {.round = 1, .line.data = "one\n"};
    fl_round_record second = {.round = 2, .line.data = "two\n", .next = &first};
    assert_ok(fl_journal_commit(journal, &first, (fl_durable_round){1, 5}, "[]", &test_error));
    assert_failed(fl_journal_commit(journal, &second, (fl_durable_round){2, 5}, "[]", &test_error),
                  "journal");
    fl_text lines = {0};
    assert_ok(fl_journal_lines(journal, &lines, &test_error));
    assert_string_equal(lines.data, "one\n");
    fl_text_free(&lines);
    fl_journal_close(journal);
    job[0] = 2;
    assert_rejected(fl_journal_open(scratch_path("journal"), job, 8, &journal, &test_error), "different job");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_flipped_bit_and_every_cut_of_a_record_is_caught),
        cmocka_unit_test(checkpoints_of_any_servers_serve_any_others_but_never_another_history),
        cmocka_unit_test(pruning_keeps_what_is_listed_and_other_runs),
        cmocka_unit_test(a_trainer_keeps_its_state_as_far_back_as_the_oldest_checkpoint),
        cmocka_unit_test(a_commit_is_all_or_nothing_and_belongs_to_one_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
