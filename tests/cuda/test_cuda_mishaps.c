/* The CUDA back end when a call fails, or a recording is lost. */
#include "base/text.h"
#include "nn/cuda/replay.h"
#include "training.h"

#include <stdlib.h>
#include <string.h>

static const fl_batch digits = {.size = 1, .inputs = blank, .labels = labels};

/* Finishes, and gives a hash of the weights. */
static uint64_t finish_with_hash(int64_t samples) {
    const size_t bytes = (size_t)fl_graph_layout(graph)->size * sizeof(float);
    void *weights = malloc(bytes);
    assert_non_null(weights);
    assert_ok(fl_network_get_weights(network, weights, &test_error));
    uint64_t hash = 0;
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((uint8_t *)weights)[i]) * 0x100000001b3;
    free(weights);
    finish(samples);
    return hash;
}

TEST(any_allocation_may_fail_and_leaves_nothing_behind) {
    const fl_model_spec specs[] = {lenet, wide_gru, detector};
    const fl_network_settings settings = {
        .device = "cuda", .threads = 1, .max_batch = 1, .optimizer = &sgd, .max_clicks = 16};
    for (size_t i = 0; i < FL_COUNT(specs); i++) {
        assert_ok(fl_model_build(&specs[i], &graph, &test_error));
        before = fl_double_count();
        assert_ok(fl_network_new(graph, &settings, &network, &test_error));
        fl_network_free(network);
        const int64_t allocations = SPENT(allocations);
        assert_true(allocations > 10);
        for (int64_t after = 0; after < allocations; after++) {
            fl_double_fail_allocation(after);
            assert_int_not_equal(fl_network_new(graph, &settings, &network, &test_error), FL_OK);
            assert_non_null(strstr(test_error.message, " MiB"));
            assert_int_equal(fl_double_count().live_objects, 0);
        }
        fl_graph_free(graph);
    }
}

/* Fails each `stride`th call of a first step in turn, and gives the number of failures. */
static int fail_in_turn(fl_model_spec spec, const fl_batch *batch, int64_t stride) {
    for (int failures = 0;; failures++) {
        start(spec, sgd);
        fl_double_fail_work(failures * stride);
        const fl_status status = fl_network_train(network, batch, 1e-3, &test_error);
        fl_double_fail_work(-1);
        if (status != FL_OK) {
            assert_true(fl_starts_with(test_error.message, "cuda:0: cu") ||
                        fl_starts_with(test_error.message, "cuda:0: fl_cuda_"));
            fl_totals totals;
            fl_error later;
            assert_int_equal(fl_network_take_totals(network, &totals, &later), FL_FAILED);
            assert_string_equal(later.message, test_error.message);
        }
        fl_network_free(network);
        fl_graph_free(graph);
        assert_int_equal(fl_double_count().live_objects, 0);
        if (status == FL_OK)
            return failures;
    }
}

TEST(a_failed_call_is_named_and_ends_the_networks_work) {
    const fl_scene scene = {.height = 32, .width = 32};
    const fl_batch pictures = {.size = 1, .inputs = blank, .scenes = &scene, .height = 32, .width = 32};
    const fl_batch clicks = {.size = 1, .lengths = (int32_t[]){BATCH}, .items = labels};
    assert_true(fail_in_turn(lenet, &digits, 1) > 10);
    assert_true(fail_in_turn(wide_gru, &clicks, 1) > 10);
    assert_true(fail_in_turn(detector, &pictures, 11) > 10);
}

TEST(a_step_that_cannot_be_recorded_runs_plainly_with_the_same_result_and_one_warning) {
    start(lenet, sgd);
    train(&digits, 1, 1);
    train(&digits, 1, 3);
    const uint64_t expected = finish_with_hash(4);
    int64_t after = 0;
    for (bool recorded = false; !recorded; after++) {
        start(lenet, sgd);
        train(&digits, 1, 1);
        fl_double_fail_work(after);
        train(&digits, 1, 3);
        fl_double_fail_work(-1);
        assert_int_equal(SPENT(captures), 1);
        recorded = SPENT(replays) > 0;
        const char *warning = fl_network_take_warning(network);
        assert_true(recorded ? !warning : warning && strstr(warning, "could not be recorded"));
        assert_null(fl_network_take_warning(network));
        assert_int_equal(finish_with_hash(4), expected);
        assert_int_equal(fl_double_count().live_objects, 0);
    }
    assert_true(after > 10);
}

TEST(an_algorithm_that_refuses_to_run_gives_way_to_the_next) {
    uint64_t hashes[3];
    for (int refusals = 0; refusals < 3; refusals++) {
        fl_double_refuse_algorithms(refusals);
        start(lenet, sgd);
        train(&digits, 1, 1);
        assert_int_equal(SPENT(searches), 1 + refusals); /* for the second convolution's forward pass */
        train(&digits, 1, 2);
        assert_int_equal(SPENT(searches), 1 + refusals);
        hashes[refusals] = finish_with_hash(3);
        assert_int_equal(hashes[refusals], hashes[0]);
    }
    fl_double_refuse_algorithms(3);
    start(lenet, sgd);
    assert_int_equal(fl_network_train(network, &digits, 1e-3, &test_error), FL_FAILED);
    fl_double_refuse_algorithms(0);
    assert_non_null(strstr(test_error.message, "cuDNN has no deterministic algorithm"));
    fl_network_free(network);
    fl_graph_free(graph);
}

TEST(more_kinds_of_step_than_recordings_give_the_same_result_as_one_kind) {
    enum { KINDS = FL_RECORDINGS + 1, VISITS = 2 * KINDS };
    static uint8_t pixels[KINDS * DIGIT];
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)(i * i / 7);
    fl_device device;
    fl_resident whole, parts[KINDS];
    assert_ok(fl_device_choose("cuda", 0, &device, &test_error));
    assert_true(fl_resident_make(&device, pixels, KINDS, DIGIT, &whole));
    for (size_t i = 0; i < KINDS; i++)
        assert_true(fl_resident_make(&device, pixels + i * DIGIT, 1, DIGIT, &parts[i]));
    uint64_t hashes[2];
    for (int apart = 0; apart < 2; apart++) {
        start(lenet, sgd);
        for (uint32_t visit = 0; visit < VISITS; visit++)
            train(&(fl_batch){.size = 1,
                              .resident = apart ? &parts[visit % KINDS] : &whole,
                              .indices = (uint32_t[]){apart ? 0 : visit % KINDS},
                              .labels = labels},
                  1, 2);
        assert_int_equal(SPENT(captures), apart ? VISITS : 1);
        hashes[apart] = finish_with_hash(2 * VISITS);
    }
    assert_int_equal(hashes[0], hashes[1]);
    fl_resident_free(&whole);
    for (size_t i = 0; i < KINDS; i++)
        fl_resident_free(&parts[i]);
    assert_int_equal(fl_double_count().live_objects, 0);
}

int main(void) {
    unsetenv("CUDA_VISIBLE_DEVICES");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_may_fail_and_leaves_nothing_behind),
        cmocka_unit_test(a_failed_call_is_named_and_ends_the_networks_work),
        cmocka_unit_test(a_step_that_cannot_be_recorded_runs_plainly_with_the_same_result_and_one_warning),
        cmocka_unit_test(an_algorithm_that_refuses_to_run_gives_way_to_the_next),
        cmocka_unit_test(more_kinds_of_step_than_recordings_give_the_same_result_as_one_kind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
