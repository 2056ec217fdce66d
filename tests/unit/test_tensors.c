#include "base/random.h"
#include "base/safetensors.h"
#include "job/fixed_point.h"
#include "job/model_file.h"
#include "tests/support/check.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A 16-bit float's value, by the definition of the format. */
static double by_definition(unsigned bits, int fraction_bits) {
    int bias = (1 << (14 - fraction_bits)) - 1;
    int exponent = (int)(bits & 0x7FFF) >> fraction_bits;
    double fraction = ldexp(bits & ((1U << fraction_bits) - 1), -fraction_bits);
    double magnitude = exponent == 0 ? ldexp(fraction, 1 - bias) : ldexp(1 + fraction, exponent - bias);
    return bits & 0x8000 ? -magnitude : magnitude;
}

static unsigned narrowed(fl_dtype dtype, float value) {
    uint16_t bits = 0;
    fl_floats_encode(&bits, dtype, &value, 1);
    return bits;
}

static float widened(fl_dtype dtype, unsigned bits) {
    float value = 0;
    fl_floats_decode(&value, dtype, &(uint16_t){(uint16_t)bits}, 1);
    return value;
}

static void check_every_value(fl_dtype dtype, int fraction_bits) {
    unsigned infinity = 0x7FFFU >> fraction_bits << fraction_bits;
    for (unsigned sign = 0; sign <= 0x8000; sign += 0x8000) {
        for (unsigned bits = sign; bits < sign + infinity; bits++) {
            float value = (float)by_definition(bits, fraction_bits);
            float halfway = (float)((value + by_definition(bits + 1, fraction_bits)) / 2);
            assert_true(widened(dtype, bits) == value);
            assert_int_equal(narrowed(dtype, value), bits);
            assert_int_equal(narrowed(dtype, halfway), bits + bits % 2);
            assert_int_equal(narrowed(dtype, nextafterf(halfway, 0)), bits);
            assert_int_equal(narrowed(dtype, nextafterf(halfway, halfway * INFINITY)), bits + 1);
        }
    }
    assert_true(isinf(widened(dtype, infinity)) && isnan(widened(dtype, infinity + 1)));
    assert_int_equal(narrowed(dtype, -INFINITY), 0x8000 + infinity);
    assert_true(isnan(widened(dtype, narrowed(dtype, NAN))));
}

TEST(every_16_bit_float_is_read_exactly_and_written_to_the_nearest_or_the_even) {
    check_every_value(FL_F16, 10);
    check_every_value(FL_BF16, 7);
}

TEST(an_integer_that_its_type_cannot_hold_becomes_the_nearest_that_it_can) {
    static const struct {
        fl_dtype dtype;
        int64_t given, kept;
    } cases[] = {{FL_BOOL, 2, 1},
                 {FL_BOOL, -1, 0},
                 {FL_U8, 255, 255},
                 {FL_U8, -1, 0},
                 {FL_I8, -1, -1},
                 {FL_I8, -200, -128},
                 {FL_I8, 128, 127},
                 {FL_U16, 70000, 65535},
                 {FL_I16, -300, -300},
                 {FL_U32, INT64_MAX, UINT32_MAX},
                 {FL_I32, INT64_MIN, INT32_MIN},
                 {FL_I64, INT64_MIN, INT64_MIN},
                 {FL_U64, -1, -1}};
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        int64_t room[3] = {0};
        fl_integer_set(cases[i].dtype, room, 1, cases[i].given);
        assert_int_equal(fl_integer_get(cases[i].dtype, room, 1), cases[i].kept);
        assert_true(fl_integer_get(cases[i].dtype, room, 0) == 0 &&
                    fl_integer_get(cases[i].dtype, room, 2) == 0);
    }
}

enum { MOST_TENSORS = 12, MOST_VALUES = 1500 };

/* A job of random tensors, and what each must hold. */
typedef struct {
    fl_job job;
    float shared[MOST_TENSORS * MOST_VALUES * FL_COUNTER_PLACES + 1];
    char values[MOST_TENSORS][MOST_VALUES * sizeof(double)];
} sample;

/* Small whole numbers, which every type holds exactly, and so their differences. */
static void draw_values(fl_random *random, const fl_tensor *tensor, void *values) {
    for (size_t i = 0; i < (size_t)tensor->size; i++) {
        int64_t number = (int64_t)fl_random_below(random, 200) - 100;
        if (fl_dtype_is_float(tensor->dtype))
            fl_floats_encode((char *)values + i * fl_dtype_size(tensor->dtype), tensor->dtype,
                             &(float){(float)number}, 1);
        else
            fl_integer_set(tensor->dtype, values, i, number * 1000003);
    }
}

static void draw_sample(sample *made, fl_random *random) {
    static const char *const names[] = {"weight", "running_mean", "running_var"};
    static const int64_t sizes[] = {0, 1, 7, MOST_VALUES};
    memset(made, 0, sizeof *made);
    fl_layout *layout = &made->job.layout;
    for (size_t i = 0, count = 1 + fl_random_below(random, MOST_TENSORS); i < count; i++) {
        char name[32];
        fl_format(name, sizeof name, "%zu.%s", i,
                  names[i == 0 ? 0 : fl_random_below(random, FL_COUNT(names))]);
        int64_t size = i == 0 ? 3 : sizes[fl_random_below(random, FL_COUNT(sizes))];
        assert_ok(fl_layout_add(layout, name, size != 1, &size, &test_error));
        fl_tensor *tensor = &layout->tensors[i];
        tensor->dtype = (fl_dtype)fl_random_below(
            random, i == 0 || fl_random_below(random, 2) ? FL_BOOL : FL_DTYPE_UNKNOWN);
        uint64_t fate = i == 0 ? 2 : fl_random_below(random, 5);
        tensor->kind = fate == 0   ? FL_TENSOR_FROZEN
                       : fate == 1 ? FL_TENSOR_PRIVATE
                                   : fl_tensor_natural_kind(tensor);
    }
    assert_ok(fl_parts_divide(&made->job.parts, layout, &test_error));
    assert_ok(fl_parts_reserve(&made->job.parts, &test_error));
    for (size_t i = 0; i < layout->count; i++) {
        draw_values(random, &layout->tensors[i], made->values[i]);
        fl_parts_start(&made->job.parts, i, made->values[i], made->shared);
    }
    made->job.recipe.name = made->job.recipe.model.name = "external";
    made->job.card = json_object();
}

static void check_saved(const sample *made, const void *personal) {
    const fl_layout *layout = &made->job.layout;
    fl_safetensors *file = NULL;
    assert_ok(
        fl_job_save_model(&made->job, scratch_path("model"), 1, made->shared, personal, NULL, &test_error));
    assert_ok(fl_safetensors_open(scratch_path("model"), &file, &test_error));
    assert_ok(fl_layout_compare(fl_safetensors_layout(file), layout, &test_error));
    for (size_t i = 0; i < layout->count; i++) {
        char values[sizeof made->values[i]];
        assert_ok(fl_safetensors_read_bytes(file, &layout->tensors[i], values, &test_error));
        assert_memory_equal(values, made->values[i], fl_tensor_bytes(&layout->tensors[i]));
    }
    fl_safetensors_close(file);
}

TEST(one_trainers_update_makes_its_model_the_saved_one_but_for_frozen_tensors) {
    static sample made;
    static float delta[FL_COUNT(made.shared)];
    static uint64_t sum[FL_COUNT(made.shared)];
    for (uint64_t seed = 0; seed < 100; seed++) {
        fl_random random = fl_random_stream(seed, "tensors", 0, 0);
        draw_sample(&made, &random);
        const fl_parts *parts = &made.job.parts;
        char *personal = calloc(parts->personal_size + 1, 1);
        memset(delta, 0, sizeof delta);
        for (size_t i = 0; i < made.job.layout.count; i++) {
            const fl_tensor *tensor = &made.job.layout.tensors[i];
            char ignored[sizeof made.values[i]];
            char *trained = tensor->kind == FL_TENSOR_FROZEN ? ignored : made.values[i];
            draw_values(&random, tensor, trained);
            fl_weights_subtract(&(fl_weights){parts, made.shared, NULL}, i, trained, delta, personal);
            if (fl_tensor_is_shared(tensor) && tensor->size > 0)
                assert_ptr_equal(fl_parts_tensor_at(parts, parts->places[i] + tensor->size - 1), tensor);
        }
        size_t floats = (size_t)parts->counters;
        assert_true(floats % 2 == 0 || parts->size == parts->counters);
        assert_int_equal(fl_fixed_find_unfit(delta, (size_t)parts->size), parts->size);
        fl_fixed_add(sum, delta, (size_t)parts->size, 1, 4);
        fl_fixed_apply(made.shared, made.shared, sum, floats, 1, 4);
        fl_fixed_apply_counters(made.shared + floats, made.shared + floats, sum + floats,
                                (size_t)parts->size - floats, 1, 4);
        check_saved(&made, personal);
        free(personal);
        fl_job_free(&made.job);
    }
}

TEST(a_half_precision_tensor_that_training_left_alone_does_not_drift) {
    fl_job job = {0};
    assert_ok(fl_layout_add(&job.layout, "weight", 0, NULL, &test_error));
    job.layout.tensors[0].dtype = FL_BF16;
    assert_ok(fl_parts_divide(&job.parts, &job.layout, &test_error));
    fl_weights weights = {&job.parts, &(float){1.001F}, NULL};
    uint16_t given = 0;
    float delta = 1;
    fl_weights_get(&weights, 0, &given);
    assert_int_equal(given, 0x3F80);
    fl_weights_subtract(&weights, 0, &given, &delta, NULL);
    assert_true(delta == 0);
    fl_job_free(&job);
}

TEST(a_stored_layout_with_a_kind_that_its_type_cannot_have_is_refused) {
    static const char *const cases[][2] = {{"I64", "parameter"},
                                           {"BOOL", "statistic"},
                                           {"F32", "counter"},
                                           {"F8_E4M3", "frozen"},
                                           {"F32", "secret"}};
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        json_t *tensors = json_pack("[{s:s, s:s, s:s, s:[i]}]", "name", "odd", "dtype", cases[i][0], "kind",
                                    cases[i][1], "shape", 2);
        fl_layout layout;
        assert_rejected(fl_layout_from_json(&layout, tensors, &test_error), "cannot train");
        fl_layout_free(&layout);
        json_decref(tensors);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_16_bit_float_is_read_exactly_and_written_to_the_nearest_or_the_even),
        cmocka_unit_test(an_integer_that_its_type_cannot_hold_becomes_the_nearest_that_it_can),
        cmocka_unit_test(one_trainers_update_makes_its_model_the_saved_one_but_for_frozen_tensors),
        cmocka_unit_test(a_half_precision_tensor_that_training_left_alone_does_not_drift),
        cmocka_unit_test(a_stored_layout_with_a_kind_that_its_type_cannot_have_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
