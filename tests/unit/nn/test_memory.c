/* What nn/ allocates, and when. The linker sends its calls to the allocator through the functions below. */
#include "scenery.h"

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

TEST(a_detector_allocates_nothing_to_train_or_detect) {
    trial subject = scenery_detector(1);
    for (size_t path = 0; path < TRIAL_PATHS; path++) {
        fl_network *network = trial_network(&subject, trial_paths[path], 2, &trial_optimizers[path + 1]);
        const size_t before = allocated;
        for (int32_t pictures = 1; network && pictures <= SCENERY_PICTURES; pictures++) {
            scenery drawn;
            fl_detection detections[SCENERY_PICTURES * FL_MAX_DETECTIONS];
            int32_t counts[SCENERY_PICTURES];
            scenery_draw(&drawn, &subject, pictures, 32, 32 * pictures);
            assert_ok(fl_network_train(network, &drawn.batch, 0.01, &test_error));
            assert_ok(fl_network_detect(network, &drawn.batch, detections, counts, &test_error));
        }
        assert_true(before > 0 && allocated == before);
        fl_network_free(network);
    }
    trial_free(&subject);
}

/* For a stack of normalised convolutions. With `frozen`, only the linear layer after them trains. */
static size_t bytes_for_depth(int depth, bool frozen) {
    const fl_layer layers[] = {{.kind = FL_LAYER_CONVOLUTION, .outputs = 16, .window = {1, 1, 0}},
                               {.kind = FL_LAYER_GROUP_NORM, .groups = 4},
                               {.kind = FL_LAYER_RELU}};
    fl_graph *graph;
    assert_ok(fl_graph_new((fl_shape){16, 64, 64}, &graph, &test_error));
    for (int i = 0; i < 3 * depth; i++)
        assert_ok(fl_graph_append(graph, (const char[]){(char)('A' + i), 0}, layers[i % 3], &test_error));
    for (size_t i = 0; frozen && i < graph->layout.count; i++)
        fl_graph_freeze(graph, i);
    assert_ok(fl_graph_append(graph, "last", (fl_layer){.kind = FL_LAYER_LINEAR, .outputs = 2}, &test_error));
    trial subject = trial_of_graph(graph, 1);
    const size_t before = allocated;
    fl_network_free(trial_network(&subject, "portable", 1, &trial_optimizers[0]));
    const size_t bytes = allocated - before;
    trial_free(&subject);
    return bytes;
}

/* A layer that trains keeps its convolution's output and its ReLU's, and no gradient of its own. */
TEST(only_what_a_backward_pass_reads_takes_memory_of_its_own) {
    const size_t activation = sizeof(float) * TRIAL_BATCH * 16 * 64 * 64;
    assert_in_range((bytes_for_depth(8, false) - bytes_for_depth(4, false)) / 4, 2 * activation,
                    21 * activation / 10);
    assert_in_range((bytes_for_depth(8, true) - bytes_for_depth(4, true)) / 4, 0, activation / 10);
}

TEST(a_detector_allocates_nothing_as_its_pictures_change_size) {
    const fl_model_option options[] = {
        {"short_side", 32}, {"long_side", 64}, {"test_proposals", 5}, {"pyramid", 16}};
    const fl_model_spec spec = {"faster_rcnn_tiny", 0, 0, 0, 1, options, FL_COUNT(options)};
    const fl_object object = {.box = {3, 4, 20, 30}};
    fl_graph *graph;
    assert_ok(fl_model_build(&spec, &graph, &test_error));
    trial subject = trial_of_graph(graph, 1);
    for (size_t i = 0; i < TRIAL_PATHS; i++) {
        fl_network *network = trial_network(&subject, trial_paths[i], 2, &trial_optimizers[1]);
        const size_t before = allocated;
        for (int32_t side = 32; network && side <= 64; side += 32) {
            const fl_scene scene = {side, 96 - side, 1, &object};
            const fl_batch batch = {.size = 1,
                                    .inputs = subject.inputs,
                                    .scenes = &scene,
                                    .height = scene.height,
                                    .width = scene.width};
            fl_detection found[FL_MAX_DETECTIONS];
            int32_t count;
            assert_ok(fl_network_train(network, &batch, 0.01, &test_error));
            assert_ok(fl_network_detect(network, &batch, found, &count, &test_error));
        }
        assert_true(allocated == before);
        fl_network_free(network);
    }
    trial_free(&subject);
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
        cmocka_unit_test(a_detector_allocates_nothing_to_train_or_detect),
        cmocka_unit_test(only_what_a_backward_pass_reads_takes_memory_of_its_own),
        cmocka_unit_test(a_detector_allocates_nothing_as_its_pictures_change_size),
        cmocka_unit_test(memory_for_a_click_does_not_grow_with_the_items),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
