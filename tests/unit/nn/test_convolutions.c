/* The channels-last convolutions of every path against plain loops, on random shapes. Each buffer lies
 * between guards of NaN, which show a stray write and spoil any sum that reads them. */
#include "base/random.h"
#include "nn/cpu/convolution.h"
#include "tests/support/check.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD = 4 * FL_LINE, MOST_BUFFERS = 32 };

/* Of the largest expected value. Winograd's method comes to about a tenth of it. */
static const double TOLERANCE = 1e-5;

typedef struct {
    fl_convolution convolution;
    fl_random random;
    float *buffers[MOST_BUFFERS];
    int64_t sizes[MOST_BUFFERS];
    int buffer_count;
} trial;

static size_t list_paths(const fl_convolution_kernels *paths[3]) {
    size_t count = 0;
    paths[count++] = &fl_convolutions_portable;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        paths[count++] = &fl_convolutions_avx2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        paths[count++] = &fl_convolutions_avx512;
#endif
    return count;
}

static int64_t draw(fl_random *random, int64_t least, int64_t most) {
    return least + (int64_t)fl_random_below(random, (uint64_t)(most - least + 1));
}

static void poison(float *values, int64_t count) {
    memset(values, 0xFF, fl_float_bytes(count));
}

static float *new_buffer(trial *subject, int64_t size) {
    float *buffer =
        aligned_alloc(fl_float_bytes(FL_LINE), fl_float_bytes(fl_round_up(size, FL_LINE) + 2 * GUARD));
    assert_true(buffer && subject->buffer_count < MOST_BUFFERS);
    poison(buffer, size + 2 * GUARD);
    subject->buffers[subject->buffer_count] = buffer;
    subject->sizes[subject->buffer_count++] = size;
    return buffer + GUARD;
}

static void free_last_buffer(trial *subject) {
    float guard[GUARD], *buffer = subject->buffers[--subject->buffer_count];
    poison(guard, GUARD);
    assert_memory_equal(buffer, guard, sizeof guard);
    assert_memory_equal(buffer + GUARD + subject->sizes[subject->buffer_count], guard, sizeof guard);
    free(buffer);
}

static float *new_pixels(trial *subject, int64_t pixels, int64_t channels, int64_t pitch) {
    float *values = new_buffer(subject, pixels * pitch);
    for (int64_t i = 0; i < pixels * pitch; i++)
        values[i] = i % pitch < channels ? (float)(2 * fl_random_uniform(&subject->random) - 0.9) : 0;
    return values;
}

static float *new_weights(trial *subject) {
    const fl_convolution *c = &subject->convolution;
    const int64_t count = fl_convolution_weight_count(c),
                  slab = count / fl_round_up(c->outputs, FL_LINE) * FL_LINE;
    float *weights = new_pixels(subject, count, 1, 1);
    for (int64_t i = 0; i < count; i++)
        if (i / slab * FL_LINE + i % FL_LINE >= c->outputs)
            weights[i] = 0;
    return weights;
}

/* One of the three kernels with its arguments. */
typedef struct {
    enum { FORWARD, TO_INPUT, TO_WEIGHTS } kernel;
    const float *first, *second;
    fl_epilogue epilogue;
    const float *before; /* what the result holds and adds to, or NULL */
    int64_t size;        /* of the result. A bias's gradient follows that of the weights */
} call;

static void run(const fl_convolution_kernels *path, const fl_convolution *c, call what, float *result) {
    poison(result, what.size);
    if (what.before)
        what.epilogue.residual = memcpy(result, what.before, fl_float_bytes(what.size));
    const int64_t weights = fl_convolution_weight_count(c);
    if (what.kernel == TO_WEIGHTS)
        path->weight_gradient(c, what.first, what.second, what.before, result,
                              what.size > weights ? result + weights : NULL);
    else
        (what.kernel == FORWARD ? path->forward : path->input_gradient)(c, what.first, what.second,
                                                                        &what.epilogue, result);
}

static void assert_close(const fl_convolution *c, const call *what, const float *found,
                         const float *expected) {
    double largest = 1;
    for (int64_t i = 0; i < what->size; i++)
        largest = fmax(largest, fabsf(expected[i]));
    for (int64_t i = 0; i < what->size; i++)
        if (!(fabsf(found[i] - expected[i]) <= TOLERANCE * largest))
            fail_msg("kernel %d, %d x %dx%dx%d to %d, window %d/%d/%d: value %d is %g, not %g", what->kernel,
                     (int)c->rows, (int)c->input.height, (int)c->input.width, (int)c->input.channels,
                     (int)c->outputs, (int)c->window.kernel, (int)c->window.stride, (int)c->window.padding,
                     (int)i, found[i], expected[i]);
}

/* The second run finds the scratch as the first left it, and must give the same bits. */
static void check_call(trial *subject, call what) {
    fl_convolution *c = &subject->convolution;
    float *expected = new_buffer(subject, what.size), *found = new_buffer(subject, what.size);
    float *again = new_buffer(subject, what.size);
    run(&fl_convolutions_reference, c, what, expected);
    const fl_convolution_kernels *paths[3];
    for (size_t i = 0, count = list_paths(paths); i < count; i++) {
        fl_convolution any_size = *c;
        any_size.rows = any_size.input.height = any_size.input.width = 1;
        c->scratch = new_buffer(subject, paths[i]->scratch_size(&any_size));
        run(paths[i], c, what, found);
        assert_close(c, &what, found, expected);
        if (i + 1 == count) {
            run(paths[i], c, what, again);
            assert_memory_equal(found, again, fl_float_bytes(what.size));
        }
        free_last_buffer(subject);
    }
    for (int i = 0; i < 3; i++)
        free_last_buffer(subject);
}

static void check_pass(trial *subject, call what, int64_t pixels, int64_t channels) {
    const int64_t pitch = fl_round_up(channels, FL_LINE), options = draw(&subject->random, 0, 31);
    what.size = pixels * pitch;
    what.epilogue =
        (fl_epilogue){options & 1 ? new_pixels(subject, 1, channels, pitch) : NULL,
                      options & 2 ? new_pixels(subject, 1, channels, pitch) : NULL,
                      options & 4 ? new_pixels(subject, pixels, channels, pitch) : NULL, options & 8};
    what.before = options & 16 ? new_pixels(subject, pixels, channels, pitch) : NULL;
    check_call(subject, what);
}

static void check(fl_convolution c, int threads, fl_random *random) {
    assert_ok(fl_team_new(threads, &c.team, &test_error));
    const int64_t channels = c.input.channels, pitch = fl_round_up(c.outputs, FL_LINE);
    c.input_pitch = c.input_pitch ? c.input_pitch : fl_round_up(channels, FL_LINE);
    trial subject = {.convolution = c, .random = {fl_random_next(random)}};
    const int64_t pixels_in = c.rows * c.input.height * c.input.width;
    const int64_t pixels_out =
        c.rows * fl_convolution_side(c.window, c.input.height) * fl_convolution_side(c.window, c.input.width);
    const float *input = new_pixels(&subject, pixels_in, channels, c.input_pitch);
    const float *gradient = new_pixels(&subject, pixels_out, c.outputs, pitch),
                *weights = new_weights(&subject);

    check_pass(&subject, (call){.kernel = FORWARD, input, weights}, pixels_out, c.outputs);
    if (c.input_pitch % FL_LINE == 0)
        check_pass(&subject, (call){.kernel = TO_INPUT, gradient, weights}, pixels_in, channels);
    const int64_t size = fl_convolution_weight_count(&c) + draw(random, 0, 1) * pitch;
    const float *before = draw(random, 0, 1) ? new_pixels(&subject, size, 1, 1) : NULL;
    check_call(&subject, (call){TO_WEIGHTS, input, gradient, .before = before, .size = size});
    while (subject.buffer_count > 0)
        free_last_buffer(&subject);
    fl_team_free(c.team);
}

static void check_random(const char *purpose, int count, fl_window (*draw_window)(fl_random *)) {
    fl_random random = fl_random_stream(1, purpose, 0, 0);
    for (int i = 0; i < count; i++) {
        fl_convolution c = {.rows = draw(&random, 1, 3), .window = draw_window(&random)};
        const int64_t least = FL_MAX(c.window.kernel - 2 * c.window.padding, 1);
        const int64_t most_channels = c.window.kernel > 3 ? 20 : 70;
        c.outputs = draw(&random, 1, 70);
        c.input.channels = draw(&random, 1, most_channels);
        c.input.height = least + draw(&random, 0, 13);
        c.input.width = least + draw(&random, 0, 13);
        c.input_pitch = i % 5 == 0 ? c.input.channels : 0;
        check(c, (int)draw(&random, 1, 4), &random);
    }
}

static fl_window any_window(fl_random *random) {
    const int64_t kernel = draw(random, 1, 7), stride = draw(random, 1, 4);
    return (fl_window){kernel, stride, draw(random, 0, kernel)};
}

static fl_window winograd_window(fl_random *random) {
    return (fl_window){3, 1, draw(random, 0, 3)};
}

TEST(any_window_agrees_with_plain_loops) {
    check_random("any", 40, any_window);
}

TEST(winograd_agrees_with_plain_loops) {
    check_random("winograd", 20, winograd_window);
}

TEST(shapes_of_many_blocks_agree_with_plain_loops) {
    const fl_convolution shapes[] = {
        {1, {3, 61, 83}, 3, 64, .window = {7, 2, 3}},    /* a stem */
        {2, {16, 39, 45}, 0, 20, .window = {3, 1, 1}},   /* tiles */
        {1, {170, 7, 9}, 0, 180, .window = {3, 1, 1}},   /* too many weights for a gradient in each thread */
        {1, {48, 37, 35}, 0, 112, .window = {3, 2, 1}},  /* pixels and depth, in every phase */
        {1, {32, 35, 37}, 0, 48, .window = {1, 2, 0}},   /* phases that meet no tap */
        {13, {1060, 1, 1}, 0, 1050, .window = {1, 1, 0}} /* columns, both ways */
    };
    fl_random random = fl_random_stream(1, "blocks", 0, 0);
    for (size_t i = 0; i < FL_COUNT(shapes); i++) {
        check(shapes[i], 1, &random);
        check(shapes[i], 2 + (int)i, &random);
    }
}

/* Worked by hand, so that the reference is checked too: 1 2 3 / 4 5 6 / 7 8 9 under the taps 1 10 / 100 1000,
 * with a stride of 2 and a padding of 1. */
TEST(the_reference_gives_known_values) {
    const fl_convolution c = {1, {1, 3, 3}, FL_LINE, 1, .window = {2, 2, 1}};
    float input[9][FL_LINE] = {{1}, {2}, {3}, {4}, {5}, {6}, {7}, {8}, {9}}, result[9][FL_LINE];
    const float weights[4][FL_LINE] = {{1}, {10}, {100}, {1000}}, gradient[4][FL_LINE] = {{1}, {2}, {3}, {4}};
    const float output[4][FL_LINE] = {{1000}, {3200}, {7040}, {9865}};
    const float to_input[9][FL_LINE] = {{1000}, {200}, {2000}, {30}, {4}, {40}, {3000}, {400}, {4000}};
    const float to_weights[5][FL_LINE] = {{20}, {36}, {36}, {64}, {10}};
    fl_convolutions_reference.forward(&c, (float *)input, (const float *)weights, &(fl_epilogue){0},
                                      (float *)result);
    assert_memory_equal(result, output, sizeof output);
    fl_convolutions_reference.input_gradient(&c, (const float *)gradient, (const float *)weights,
                                             &(fl_epilogue){0}, (float *)result);
    assert_memory_equal(result, to_input, sizeof to_input);
    fl_convolutions_reference.weight_gradient(&c, (float *)input, (const float *)gradient, false,
                                              (float *)result, result[4]);
    assert_memory_equal(result, to_weights, sizeof to_weights);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_gives_known_values),
        cmocka_unit_test(any_window_agrees_with_plain_loops),
        cmocka_unit_test(winograd_agrees_with_plain_loops),
        cmocka_unit_test(shapes_of_many_blocks_agree_with_plain_loops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
