#include "base/file.h"
#include "base/peer.h"
#include "base/random.h"
#include "base/yaml.h"
#include "tests/support/check.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>

TEST(the_generator_is_splitmix64) {
    fl_random random = {1234567};
    assert_int_equal(fl_random_next(&random), 6457827717110365317U);
    assert_int_equal(fl_random_next(&random), 3203168211198807973U);
}

TEST(each_part_of_a_streams_name_changes_it) {
    fl_random streams[] = {fl_random_stream(1, "a", 2, 3), fl_random_stream(2, "a", 2, 3),
                           fl_random_stream(1, "b", 2, 3), fl_random_stream(1, "a", 3, 3),
                           fl_random_stream(1, "a", 2, 4), fl_random_stream(1, "a", 3, 2)};
    for (size_t i = 0; i < FL_COUNT(streams); i++)
        for (size_t j = 0; j < i; j++)
            assert_int_not_equal(streams[i].state, streams[j].state);
}

TEST(text_is_cut_between_characters) {
    char out[5];
    assert_false(fl_format(out, sizeof out, "%s", "abc\xC3\xA9"));
    assert_string_equal(out, "abc");
    assert_false(fl_format(out, sizeof out, "%s", "ab\xC3\xA9z"));
    assert_string_equal(out, "ab\xC3\xA9");
}

TEST(any_bytes_made_printable_are_utf8_without_control_characters) {
    fl_random random = {1};
    for (int trial = 0; trial < 20000; trial++) {
        char text[9] = {0};
        for (size_t i = 0; i + 1 < sizeof text; i++)
            text[i] = (char)(fl_random_next(&random) | (trial % 2 ? 0x80 : 1));
        fl_make_printable(text);
        json_t *valid = json_string(text);
        assert_non_null(valid);
        json_decref(valid);
        assert_null(strpbrk(text, "\n\r\t\033\177"));
    }
}

TEST(only_the_characters_that_break_or_reorder_a_line_are_replaced) {
    for (unsigned point = 0x2000; point < 0x2100; point++) {
        char text[] = {'a', (char)0xE2, (char)(0x80 | (point >> 6 & 0x3F)), (char)(0x80 | (point & 0x3F)),
                       'z', 0};
        char before[sizeof text];
        memcpy(before, text, sizeof text);
        fl_make_printable(text);
        bool control = (point >= 0x2028 && point <= 0x202E) || (point >= 0x2066 && point <= 0x2069);
        assert_string_equal(text, control ? "a???z" : before);
    }
}

TEST(numbers_are_read_whole_or_not_at_all) {
    static const char *const bad[] = {"", " 1", "1 ", "1x", "0x10", "nan", "inf", "1e999", "--1", "."};
    int64_t integer = 0;
    double number = 0;
    for (size_t i = 0; i < FL_COUNT(bad); i++)
        assert_false(fl_parse_integer(bad[i], &integer) || fl_parse_number(bad[i], &number));
    assert_false(fl_parse_integer("9223372036854775808", &integer));
    assert_true(fl_parse_number("1e-3", &number) && number == 0.001);
}

TEST(addresses_and_role_names_have_one_meaning) {
    static const char *const bad[] = {"host",   ":1",    "host:65536", "host:-1",
                                      "::1:80", "a b:1", "a;b:1",      "[]:1"};
    fl_address address;
    for (size_t i = 0; i < FL_COUNT(bad); i++)
        assert_rejected(fl_address_parse(bad[i], &address, &test_error), bad[i]);
    assert_ok(fl_address_parse("tcp://[::1]:9091", &address, &test_error));
    assert_string_equal(fl_address_format(&address).text, "[::1]:9091");
    assert_true(fl_address_is_loopback(&address));
    assert_false(fl_address_is_loopback(&(fl_address){"127.example.org", 1}));
    fl_peer peer;
    assert_true(fl_peer_parse("trainer12", &peer) && fl_peer_equal(peer, FL_PEER(FL_TRAINER, 12)));
    assert_false(fl_peer_parse("trainer012", &peer) || fl_peer_parse("trainer4294967296", &peer) ||
                 fl_peer_parse("scheduler0", &peer));
}

static json_t *random_tree(fl_random *random, int depth) {
    static const char *const words[] = {"",  "no",    "1e3",        "a: b", "- x",   "~",
                                        "*", " pad ", "two\nlines", "{id}", "1_000", "#"};
    const char *word = words[fl_random_below(random, FL_COUNT(words))];
    uint64_t kind = fl_random_below(random, depth > 0 ? 7 : 5);
    if (kind < 3)
        return kind == 0 ? json_string(word) : kind == 1 ? json_null() : json_boolean(word[0] & 1);
    if (kind < 5)
        return kind == 3 ? json_integer((json_int_t)fl_random_next(random))
                         : json_real(fl_random_normal(random) * 1e-7);
    json_t *tree = kind == 5 ? json_array() : json_object();
    for (size_t i = 0; i < 3; i++) {
        json_t *child = random_tree(random, depth - 1);
        assert_int_equal(kind == 5 ? json_array_append_new(tree, child)
                                   : json_object_set_new(tree, i ? words[i] : word, child),
                         0);
    }
    return tree;
}

TEST(any_tree_written_as_yaml_reads_back_the_same) {
    fl_random random = {7};
    for (int trial = 0; trial < 500; trial++) {
        json_t *tree = random_tree(&random, 4);
        json_t *again = NULL;
        assert_ok(fl_yaml_write(scratch_path("tree.yaml"), tree, &test_error));
        assert_ok(fl_yaml_read(scratch_path("tree.yaml"), &again, NULL, &test_error));
        assert_true(json_equal(tree, again));
        json_decref(tree);
        json_decref(again);
    }
}

TEST(a_write_that_fails_leaves_the_old_file_and_no_litter) {
    assert_ok(fl_file_write(scratch_path("kept"), "old", 3, &test_error));
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max}), 0);
    fl_status status = fl_file_write(scratch_path("kept"), "too long", 8, &test_error);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_failed(status, "kept");
    fl_text content = {0};
    assert_ok(fl_file_read(scratch_path("kept"), 3, &content, &test_error));
    assert_string_equal(content.data, "old");
    assert_false(fl_exists(scratch_path(".kept.partial")));
    fl_text_free(&content);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_generator_is_splitmix64),
        cmocka_unit_test(each_part_of_a_streams_name_changes_it),
        cmocka_unit_test(text_is_cut_between_characters),
        cmocka_unit_test(any_bytes_made_printable_are_utf8_without_control_characters),
        cmocka_unit_test(only_the_characters_that_break_or_reorder_a_line_are_replaced),
        cmocka_unit_test(numbers_are_read_whole_or_not_at_all),
        cmocka_unit_test(addresses_and_role_names_have_one_meaning),
        cmocka_unit_test(any_tree_written_as_yaml_reads_back_the_same),
        cmocka_unit_test(a_write_that_fails_leaves_the_old_file_and_no_litter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
