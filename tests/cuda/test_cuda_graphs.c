/* Seeded random graphs of all the layers that a recipe can list, on the CUDA back end and on the CPU.
 * `test_cuda_graphs FIRST COUNT` takes other seeds. */
#include "nn/self_test/subject.h"
#include "training.h"

#include <stdlib.h>

enum { MOST_LAYERS = 7, MOST_VALUES = 1500, ITEMS = 23 };

static uint64_t first_seed = 1, seed_count = 120;
static fl_random draws;

static int64_t between(int64_t low, int64_t high) {
    return low + (int64_t)fl_random_below(&draws, (uint64_t)(high - low + 1));
}

static bool one_in(int64_t count) {
    return between(1, count) == 1;
}

static fl_window draw_window(void) {
    const int64_t kernel = between(1, 4), stride = between(1, 3);
    return (fl_window){kernel, stride, between(0, kernel - 1)};
}

/* Every kind ignores the settings of the others, but for these few. */
static void draw_particulars(fl_layer *layer) {
    const fl_layer_kind kind = layer->kind;
    if (kind == FL_LAYER_CONVOLUTION)
        layer->groups = between(1, 3);
    if (kind == FL_LAYER_CONVOLUTION || kind == FL_LAYER_LINEAR)
        layer->unbiased = one_in(3);
    if (kind == FL_LAYER_ELEMENTWISE || kind == FL_LAYER_REDUCTION)
        layer->combination = (fl_combination)between(FL_COMBINE_SUM, FL_COMBINE_SQUARE_SUM);
    if (one_in(2))
        layer->across = draw_window();
    layer->shape.height = between(1, 3);
    layer->shape.width = between(1, 3);
}

/* It reads the layer before it, so none goes unread. */
static fl_test_layer draw_layer(size_t previous) {
    static const fl_layer_kind kinds[] = {
        FL_LAYER_CONVOLUTION, FL_LAYER_CONVOLUTION,  FL_LAYER_CONVOLUTION, FL_LAYER_LINEAR,
        FL_LAYER_MAX_POOL,    FL_LAYER_AVERAGE_POOL, FL_LAYER_RELU,        FL_LAYER_LEAKY_RELU,
        FL_LAYER_ELU,         FL_LAYER_PRELU,        FL_LAYER_SIGMOID,     FL_LAYER_TANH,
        FL_LAYER_SCALE,       FL_LAYER_LRN,          FL_LAYER_DROPOUT,     FL_LAYER_BATCH_NORM,
        FL_LAYER_GRU,         FL_LAYER_LSTM,         FL_LAYER_RNN,         FL_LAYER_CONCAT,
        FL_LAYER_CONCAT,      FL_LAYER_ELEMENTWISE,  FL_LAYER_ELEMENTWISE, FL_LAYER_RESHAPE,
        FL_LAYER_SLICE,       FL_LAYER_REDUCTION};
    fl_test_layer drawn = {.layer = {.kind = kinds[between(0, FL_COUNT(kinds) - 1)],
                                     .fraction = 0.25,
                                     .slope = 0.6,
                                     .epsilon = 0.1,
                                     .forget_bias = 0.5,
                                     .shape.channels = -1}};
    fl_layer *layer = &drawn.layer;
    layer->outputs = between(1, 12);
    layer->window = draw_window();
    layer->fit = (fl_fit)between(FL_FIT_FLOOR, FL_FIT_GLOBAL);
    layer->lrn = (fl_lrn){.size = 2 * between(0, 2) + 1, .alpha = 0.7, .beta = 0.75, .bias = 1.5};
    layer->lrn.within_channel = layer->shared = layer->last_step = one_in(2);
    layer->one_bias = one_in(2);
    layer->axis = (fl_axis)between(0, FL_AXES - 1);
    layer->first = between(0, 2);
    layer->axes = (unsigned)between(1, (1 << FL_AXES) - 1);
    draw_particulars(layer);
    /* A batch's own statistics would cancel the bias before them, whose change is then only rounding. */
    if (layer->kind == FL_LAYER_BATCH_NORM)
        drawn.freezing = FL_FREEZE_STATISTICS;
    if (one_in(8))
        drawn.freezing = FL_FREEZE_ALL;
    if (layer->kind != FL_LAYER_CONCAT && layer->kind != FL_LAYER_ELEMENTWISE)
        return drawn;
    const int64_t inputs = between(2, 3);
    for (int64_t i = 0; i < inputs; i++)
        drawn.from[i] = (size_t)between(1, (int64_t)previous);
    drawn.from[between(0, inputs - 1)] = previous;
    return drawn;
}

static bool is_sound(const fl_test_case *test) {
    fl_subject subject;
    bool sound = fl_subject_draw(&subject, test, 1, &test_error) == FL_OK;
    for (size_t i = 0; sound && i < subject.graph->count; i++)
        sound = fl_shape_size(subject.graph->nodes[i].shape) <= MOST_VALUES;
    fl_subject_free(&subject);
    return sound;
}

/* Gives the first and the last layer for images, a table or sessions. */
static void draw_ends(fl_test_case *test, fl_layer *first, fl_layer *last) {
    const int64_t kind = between(0, 4);
    *first = (fl_layer){.kind = FL_LAYER_EMBEDDING, .items = ITEMS, .outputs = between(1, 12)};
    *last = (fl_layer){.kind = FL_LAYER_LINEAR, .outputs = between(2, 5)};
    if (kind == 0) {
        test->longest = 5;
        *last = (fl_layer){.kind = FL_LAYER_SCORES, .outputs = ITEMS};
        return;
    }
    test->objective.loss = (fl_loss)between(FL_SOFTMAX_CROSS_ENTROPY, FL_MEAN_SQUARED_ERROR);
    if (kind == 1) {
        test->input = (fl_shape){0, 1, 1};
        test->id_columns = between(1, 6);
        test->items = ITEMS;
        test->unknowns = true;
        return;
    }
    test->input.channels = 2;
    test->input.height = between(1, 9);
    test->input.width = between(1, 9);
    *first = (fl_layer){.kind = FL_LAYER_CONVOLUTION, .outputs = first->outputs, .window = {1, 1, 0}};
}

static void check_seed(uint64_t seed) {
    draws = fl_random_stream(seed, "graph", 0, 0);
    fl_test_layer layers[MOST_LAYERS + 1] = {0}, last = {0};
    fl_test_case test = {.name = "random",
                         .layers = layers,
                         .batch = 5,
                         .steps = 3,
                         .rate = 0.01,
                         .optimizer = {.name = "sgd", .momentum = 0.5, .clip = 1},
                         .varies = true,
                         .is_large = true,
                         .limit = 1e-3,
                         .tf32_limit = 1};
    draw_ends(&test, &layers[0].layer, &last.layer);
    for (size_t count = 1; count + 1 < MOST_LAYERS; count += is_sound(&test)) {
        layers[count] = draw_layer(count);
        layers[count + 1] = last;
    }
    fl_device device;
    fl_test_result result;
    assert_ok(fl_device_choose("cuda", 0, &device, &test_error));
    fl_case_check(&test, &device, 1, &result);
    if (result.error.message[0])
        fail_msg("seed %d: %s", (int)seed, result.error.message);
    for (fl_test_mode mode = FL_MODE_DETERMINISTIC; mode <= FL_MODE_REPEAT; mode++)
        if (!result.modes[mode].passed)
            fail_msg("seed %d, %s: %s is off by %g", (int)seed, fl_test_mode_names[mode],
                     result.modes[mode].worst, result.modes[mode].difference);
}

TEST(any_graph_trains_as_on_the_cpu_and_repeats_exactly) {
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++)
        check_seed(seed);
    assert_int_equal(fl_double_count().live_objects, 0);
}

int main(int argc, char **argv) {
    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    unsetenv("CUDA_VISIBLE_DEVICES");
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_graph_trains_as_on_the_cpu_and_repeats_exactly)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
