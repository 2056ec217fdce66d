/* What the CUDA back end costs and leaves behind, by the double's counts. */
#include "base/text.h"
#include "training.h"

#include <stdlib.h>

TEST(a_step_of_fixed_shape_is_one_graph_and_never_leaves_the_device_idle) {
    const fl_optimizer_settings optimizers[] = {
        sgd, {.name = "adam", .beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-8, .clip = 1}};
    const fl_batch batch = {.size = BATCH, .inputs = blank, .labels = labels};
    for (size_t i = 0; i < FL_COUNT(optimizers); i++) {
        start(lenet, optimizers[i]);
        train(&batch, 1, STEPS);
        assert_int_equal(SPENT(allocations), 0);
        before = fl_double_count();
        train(&batch, 1, STEPS);
        assert_int_equal(SPENT(allocations) + SPENT(searches) + SPENT(captures), 0);
        assert_int_equal(SPENT(stalls) + SPENT(bytes_to_host), 0);
        assert_int_equal(SPENT(replays), STEPS);
        assert_in_range(SPENT(launches), STEPS, 2 * STEPS); /* the graph, and the copy of its batch */
        finish(2 * STEPS * BATCH);
    }
    assert_int_equal(fl_double_count().live_objects, 0);
}

TEST(steps_on_a_table_share_one_graph_whatever_ids_they_hold) {
    static const int32_t ids[][2 * BATCH] = {
        {0, 1, 2, 3, 4, 5, 6, 7}, {9, 9, 9, 9, 9, 9, 9, 9}, {-1, -1, -1, -1, -1, -1, -1, -1}};
    fl_batch batches[FL_COUNT(ids)];
    for (size_t i = 0; i < FL_COUNT(ids); i++)
        batches[i] = (fl_batch){.size = BATCH, .items = ids[i], .labels = labels};
    assert_ok(fl_graph_new_for_table(0, 2, 10, &graph, &test_error));
    assert_ok(
        fl_graph_append(graph, "ids", (fl_layer){.kind = FL_LAYER_EMBEDDING, .outputs = 3}, &test_error));
    start_graph(BATCH, false, sgd);
    train(batches, FL_COUNT(batches), STEPS);
    assert_int_equal(SPENT(captures), 1);
    assert_int_equal(SPENT(replays), STEPS - 1);
    assert_int_equal(SPENT(allocations) + SPENT(stalls), 0);
    finish(STEPS * BATCH);
}

TEST(resident_images_are_not_sent_again) {
    static const uint8_t pixels[8 * DIGIT];
    fl_device device;
    fl_resident resident;
    assert_ok(fl_device_choose("cuda", 0, &device, &test_error));
    assert_true(fl_resident_make(&device, pixels, 8, DIGIT, &resident));
    start(lenet, sgd);
    train(
        &(fl_batch){
            .size = BATCH, .resident = &resident, .indices = (uint32_t[]){7, 0, 2, 2}, .labels = labels},
        1, STEPS);
    assert_in_range(SPENT(bytes_to_device), 1, STEPS * BATCH * DIGIT / 2);
    finish(STEPS * BATCH);
    fl_resident_free(&resident);
    assert_int_equal(fl_double_count().live_objects, 0);
}

TEST(steps_on_sessions_neither_allocate_nor_stall) {
    static const int32_t items[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 8, 7, 6, 5, 4, 3, 2};
    const fl_model_option options[] = {{"embedding", 8}, {"hidden", 8}};
    const fl_batch batches[] = {{.size = 1, .lengths = (int32_t[]){2}, .items = items},
                                {.size = 4, .lengths = (int32_t[]){2, 9, 2, 3}, .items = items},
                                {.size = 1, .lengths = (int32_t[]){16}, .items = items}};
    start(
        (fl_model_spec){
            .name = "gru4rec", .classes = 10, .options = options, .option_count = FL_COUNT(options)},
        sgd);
    train(batches, 3, STEPS);
    assert_int_equal(SPENT(allocations), 0);
    assert_int_equal(SPENT(stalls), 0);
    finish(STEPS / 3 * (1 + 12 + 15));
    assert_int_equal(fl_double_count().live_objects, 0);
}

TEST(a_detector_chooses_algorithms_once_for_each_shape_and_allocates_nothing) {
    const fl_scene scene = {
        .height = 32, .width = 32, .object_count = 1, .objects = &(fl_object){.box = {4, 4, 24, 28}}};
    const fl_batch batches[] = {{.size = 1, .inputs = blank, .scenes = &scene, .height = 32, .width = SIDE},
                                {.size = 1, .inputs = blank, .scenes = &scene, .height = SIDE, .width = 32}};
    int64_t searches = fl_double_count().searches;
    start(detector, sgd);
    train(batches, 2, 2);
    assert_true(fl_double_count().searches > searches);
    searches = fl_double_count().searches;
    train(batches, 2, 4);
    assert_int_equal(fl_double_count().searches, searches);
    assert_int_equal(SPENT(allocations), 0);
    assert_in_range(SPENT(stalls), 0, 6); /* for the proposals, which the host picks */
    finish(6);
    assert_int_equal(fl_double_count().live_objects, 0);
}

TEST(a_gru_gets_more_working_memory_once_if_a_batch_needs_it) {
    static const int32_t items[16] = {1, 2, 3};
    const fl_batch batch = {.size = 1, .lengths = (int32_t[]){16}, .items = items};
    start(wide_gru, sgd);
    train(&batch, 1, 1);
    assert_int_equal(SPENT(allocations), 1);
    train(&batch, 1, 2);
    assert_int_equal(SPENT(allocations), 1);
    finish(3 * 15);
    assert_int_equal(fl_double_count().live_objects, 0);
}

TEST(algorithms_are_chosen_anew_when_too_many_shapes_have_been_met) {
    enum { LAYERS = 30, MOST_ROWS = 100 };
    static const int32_t zeros[MOST_ROWS];
    assert_ok(fl_graph_new((fl_shape){1, 1, 1}, &graph, &test_error));
    for (int i = 1; i <= LAYERS; i++) {
        char name[16];
        fl_format(name, sizeof name, "layer%d", i);
        const fl_layer layer = {.kind = FL_LAYER_CONVOLUTION, .outputs = i + 1, .window = {3, 1, 1}};
        assert_ok(
            fl_graph_add(graph, name, layer, (const char *[]){fl_graph_output(graph)->name}, 1, &test_error));
    }
    start_graph(MOST_ROWS, true, sgd); /* with TF32, cuDNN convolves in all three directions */
    for (int step = 0; step <= MOST_ROWS; step++)
        train(&(fl_batch){.size = 1 + step % MOST_ROWS, .inputs = blank, .labels = zeros}, 1, 1);
    assert_int_equal(SPENT(searches), (MOST_ROWS + 1) * (3 * LAYERS - 1));
    finish(MOST_ROWS * (MOST_ROWS + 1) / 2 + 1);
}

int main(void) {
    unsetenv("CUDA_VISIBLE_DEVICES");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_of_fixed_shape_is_one_graph_and_never_leaves_the_device_idle),
        cmocka_unit_test(steps_on_a_table_share_one_graph_whatever_ids_they_hold),
        cmocka_unit_test(resident_images_are_not_sent_again),
        cmocka_unit_test(steps_on_sessions_neither_allocate_nor_stall),
        cmocka_unit_test(a_detector_chooses_algorithms_once_for_each_shape_and_allocates_nothing),
        cmocka_unit_test(a_gru_gets_more_working_memory_once_if_a_batch_needs_it),
        cmocka_unit_test(algorithms_are_chosen_anew_when_too_many_shapes_have_been_met),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
