/* A detector's two stages on the CPU, as pictures shrink and grow. */
#include "scenery.h"

#include "nn/detection/planner.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct { int32_t pictures, height, width; } sizes[] = {{1, 64, 96}, {1, 32, 32}, {2, 96, 32}};

/* The momentum sums the gradients of all steps, and no weight moves. */
static const fl_update summing = {.rule = FL_RULE_MOMENTUM, .beta1 = 1};

static const fl_backend *const cpu = &fl_cpu_backend;

/* Plans a pass from the first engine's outputs, and trains all on it: rounding could change the proposals. */
static void train_alike(fl_engine *const *engines, size_t count, fl_planner *planner, const fl_batch *batch,
                        bool fused, fl_random *random) {
    fl_batch_pass pass = {.purpose = FL_TO_TRAIN, .batch = batch};
    fl_anchor_outputs outputs;
    fl_totals expected = {0}, actual;
    assert_ok(fl_planner_begin(planner, &pass, &test_error));
    for (size_t i = 0; i < count; i++)
        assert_ok(cpu->forward(engines[i], &pass, &test_error));
    fl_planner_sample_anchors(planner, &pass, random);
    assert_ok(cpu->read_anchors(engines[0], &outputs, &test_error));
    fl_planner_choose_regions(planner, &pass, &outputs, random);
    for (size_t i = 0; i < count; i++) {
        assert_ok(cpu->forward_regions(engines[i], &pass, &test_error));
        assert_ok(cpu->backward(engines[i], fused ? &summing : NULL, &test_error));
        if (!fused)
            assert_ok(cpu->update(engines[i], &summing, &test_error));
        assert_ok(cpu->take_totals(engines[i], i ? &actual : &expected, &test_error));
        for (int part = 0; i > 0 && part < FL_LOSS_PARTS; part++)
            assert_true(expected.parts[part] > 0 &&
                        fabs(actual.parts[part] / expected.parts[part] - 1) < 1e-4);
    }
}

/* Leaves the reference first. Returns how many paths this CPU has. */
static size_t create_engines(const trial *subject, fl_engine_settings settings, uint64_t seed,
                             fl_engine **engines) {
    size_t count = 0;
    for (size_t path = 0; path < TRIAL_PATHS; path++) {
        settings.cpu_path = trial_paths[path];
        settings.threads = 1 + (int)((seed + path) % 3);
        const fl_status status = cpu->create(subject->graph, &settings, &engines[count], &test_error);
        if (status == FL_INVALID && strstr(test_error.message, "this CPU cannot run"))
            continue;
        assert_ok(status);
        assert_ok(cpu->write(engines[count++], FL_WEIGHTS, subject->weights, &test_error));
    }
    return count;
}

static bool paths_agree(const trial *subject, uint64_t seed) {
    fl_engine_settings settings = {
        .max_batch = SCENERY_PICTURES, .trains = true, .fused = seed % 2, .moments = 1};
    fl_planner *planner;
    fl_engine *engines[TRIAL_PATHS];
    assert_ok(fl_planner_new(subject->graph, &settings, &planner, &test_error));
    const size_t count = create_engines(subject, settings, seed, engines);
    fl_random random = fl_random_stream(seed, "steps", 0, 0);
    for (size_t i = 0; i < FL_COUNT(sizes); i++) {
        scenery drawn;
        scenery_draw(&drawn, subject, sizes[i].pictures, sizes[i].height, sizes[i].width);
        train_alike(engines, count, planner, &drawn.batch, settings.fused, &random);
    }
    bool agree = true;
    float *expected = calloc(2 * subject->size, sizeof(float)), *actual = expected + subject->size;
    for (size_t i = 0; i < count; i++) {
        assert_ok(cpu->read(engines[i], FL_FIRST_MOMENT, i ? actual : expected, &test_error));
        if (i > 0)
            agree &= trial_is_near(subject->graph, actual, expected);
        cpu->destroy(engines[i]);
    }
    free(expected);
    fl_planner_free(planner);
    return agree;
}

TEST(fast_paths_match_the_reference_with_any_part_frozen) {
    static const char *const frozen[] = {"nothing",   "backbone.body.", "rpn.",
                                         "backbone.", "roi_heads.",     "rpn.head.conv"};
    for (uint64_t seed = 0; seed < FL_COUNT(frozen); seed++) {
        trial subject = scenery_detector(seed);
        for (size_t i = 0; i < subject.graph->layout.count; i++)
            if (strstr(subject.graph->layout.tensors[i].name, frozen[seed]))
                fl_graph_freeze(subject.graph, i);
        trial_assert_agreement(&subject, seed, paths_agree);
        trial_free(&subject);
    }
}

static void train(const trial *subject, fl_network *network, int64_t pictures, int32_t height,
                  int32_t width) {
    scenery drawn;
    scenery_draw(&drawn, subject, pictures, height, width);
    fl_network_seed(network, fl_random_stream(1, "step", 0, 0));
    assert_ok(fl_network_train(network, &drawn.batch, 0.01, &test_error));
}

/* A step from weights that are all NaN leaves NaN in every buffer that it reaches. */
TEST(nothing_of_a_larger_batch_is_left_in_a_smaller_one) {
    trial subject = scenery_detector(1);
    float *poison = malloc(subject.size * sizeof *poison);
    for (size_t i = 0; i < subject.size; i++)
        poison[i] = NAN;
    for (size_t path = 0; path < TRIAL_PATHS; path++) {
        fl_network *fresh = trial_network(&subject, trial_paths[path], 2, &trial_optimizers[1]);
        fl_network *used = trial_network(&subject, trial_paths[path], 2, &trial_optimizers[1]);
        if (!fresh)
            continue;
        assert_ok(fl_network_set_weights(used, poison, &test_error));
        train(&subject, used, SCENERY_PICTURES, SCENERY_SIDE, SCENERY_SIDE);
        assert_ok(fl_network_set_weights(used, subject.weights, &test_error));
        assert_ok(fl_network_set_state(used, NULL, &test_error));
        for (size_t i = 0; i < FL_COUNT(sizes); i++) {
            train(&subject, fresh, sizes[i].pictures, sizes[i].height, sizes[i].width);
            train(&subject, used, sizes[i].pictures, sizes[i].height, sizes[i].width);
        }
        trial_assert_same_weights(&subject, fresh, used);
        fl_network_free(fresh);
        fl_network_free(used);
    }
    free(poison);
    trial_free(&subject);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fast_paths_match_the_reference_with_any_part_frozen),
        cmocka_unit_test(nothing_of_a_larger_batch_is_left_in_a_smaller_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
