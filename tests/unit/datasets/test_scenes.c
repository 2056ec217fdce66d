#include "base/file.h"
#include "base/random.h"
#include "datasets/scene_loader.h"
#include "tests/support/check.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { PICTURES = 12, MOST_SIDE = 90, MOST_BATCH = 3 };

static const fl_framing framing = {24, 40, 8};

static void paint(const char *path, fl_random *random, uint32_t height, uint32_t width) {
    static uint8_t pixels[MOST_SIDE * MOST_SIDE * 3];
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)fl_random_next(random);
    png_image image = {
        .version = PNG_IMAGE_VERSION, .width = width, .height = height, .format = PNG_FORMAT_RGB};
    assert_true(png_image_write_to_file(&image, path, 0, pixels, 0, NULL));
}

/* Noise of any size, with boxes anywhere in and around it, some of them a hair wide. */
static void write_pictures(const char *folder, uint64_t seed) {
    fl_random random = fl_random_stream(seed, "pictures", 0, 0);
    assert_ok(fl_folder_make(folder, &test_error));
    for (int i = 0; i < PICTURES; i++) {
        fl_path path;
        uint32_t height = 1 + (uint32_t)fl_random_below(&random, MOST_SIDE);
        uint32_t width = 1 + (uint32_t)fl_random_below(&random, MOST_SIDE);
        assert_ok(fl_path_format(&path, &test_error, "%s/%02d.png", folder, i));
        paint(path.text, &random, height, width);
        fl_text xml = {0};
        fl_text_printf(&xml, "<annotation>");
        for (int k = 0; k < i; k++) {
            double x = (1.4 * fl_random_uniform(&random) - 0.2) * width;
            double y = (1.4 * fl_random_uniform(&random) - 0.2) * height;
            double reach = k % 3 ? 30 * fl_random_normal(&random) : 1e-5;
            fl_text_printf(&xml,
                           "<object><name>%s</name><bndbox><xmin>%f</xmin><ymin>%f</ymin><xmax>%f</"
                           "xmax><ymax>%f</ymax></bndbox></object>",
                           k == 9 ? "rare" : "common", x, y, x + reach, y + 20);
        }
        fl_text_printf(&xml, "</annotation>");
        assert_ok(fl_path_format(&path, &test_error, "%s/%02d.xml", folder, i));
        assert_ok(fl_file_append(path.text, xml.data, xml.size, &test_error));
        fl_text_free(&xml);
    }
}

static fl_dataset *make_dataset(const char *name, uint64_t seed) {
    write_pictures(scratch_path(name), seed);
    fl_dataset *train = NULL;
    fl_dataset *test = NULL;
    assert_ok(fl_dataset_load(&(fl_data_source){.path = scratch_path(name)}, &train, &test, &test_error));
    fl_dataset_free(test);
    return train;
}

/* Against each picture framed on its own, as predict does it. */
static void check_batch(const fl_batch *batch, const fl_scene_request *request) {
    assert_int_equal(batch->size, request->count);
    assert_true(batch->height % framing.multiple == 0 && batch->width % framing.multiple == 0);
    for (size_t i = 0; i < request->count; i++) {
        const fl_scene *scene = &batch->scenes[i];
        fl_scene_sample sample = fl_dataset_scene(request->dataset, request->indices[i]);
        fl_framed_picture alone;
        assert_ok(fl_framed_picture_read(sample.path, &framing, &alone, &test_error));
        assert_true(scene->height == alone.scene.height && scene->width == alone.scene.width);
        const float *value = batch->inputs + i * (size_t)(3 * batch->height * batch->width);
        for (int64_t row = 0; row < 3 * batch->height; row++) {
            int64_t y = row % batch->height;
            for (int64_t x = 0; x < batch->width; x++, value++) {
                int64_t at = (row / batch->height * alone.batch.height + y) * alone.batch.width +
                             (request->flips[i] ? scene->width - 1 - x : x);
                assert_true(*value == (y < scene->height && x < scene->width ? alone.values[at] : 0));
            }
        }
        fl_framed_picture_free(&alone);
        assert_int_equal(scene->object_count, sample.object_count);
        for (int32_t k = 0; k < scene->object_count; k++) {
            fl_box box = scene->objects[k].box;
            assert_true(0 <= box.left && box.left < box.right && box.right <= (float)scene->width);
            assert_true(0 <= box.top && box.top < box.bottom && box.bottom <= (float)scene->height);
        }
    }
}

typedef struct {
    uint32_t indices[MOST_BATCH];
    bool flips[MOST_BATCH];
} choices;

static fl_scene_request draw_request(const fl_dataset *dataset, uint64_t number, choices *drawn) {
    fl_random random = fl_random_stream(number, "request", 0, 0);
    for (size_t i = 0; i < MOST_BATCH; i++) {
        drawn->indices[i] = (uint32_t)fl_random_below(&random, PICTURES);
        drawn->flips[i] = fl_random_below(&random, 2);
    }
    return (fl_scene_request){dataset, drawn->indices, drawn->flips,
                              1 + fl_random_below(&random, MOST_BATCH)};
}

/* A batch is checked only after more is queued or abandoned, while the loader's thread is at work again. */
static void exercise(const fl_dataset *dataset, size_t ahead, fl_picture_cache *cache) {
    fl_scene_loader *loader = NULL;
    assert_ok(fl_scene_loader_new(&(fl_scene_loader_settings){framing, ahead, cache}, &loader, &test_error));
    fl_random random = fl_random_stream(ahead, "moves", 0, 0);
    choices drawn;
    choices held;
    fl_scene_request taken = {0};
    fl_batch batch;
    for (uint64_t move = 0, oldest = 0, next = 0; move < 60; move++) {
        if (fl_random_below(&random, 8) == 0) {
            fl_scene_loader_abandon(loader);
            oldest = next;
        }
        for (uint64_t more = fl_random_below(&random, 4); more > 0 || oldest == next; more -= more > 0) {
            fl_scene_request request = draw_request(dataset, next++, &drawn);
            assert_ok(fl_scene_loader_queue(loader, &request, &test_error));
        }
        if (taken.count > 0)
            check_batch(&batch, &taken);
        assert_int_equal(fl_scene_loader_queued(loader), next - oldest);
        taken = draw_request(dataset, oldest++, &held);
        held.flips[0] = !held.flips[0];
        assert_false(fl_scene_loader_is_next(loader, &taken));
        held.flips[0] = !held.flips[0];
        assert_true(fl_scene_loader_is_next(loader, &taken));
        assert_ok(fl_scene_loader_take(loader, &batch, &test_error));
    }
    fl_scene_loader_free(loader);
}

TEST(batches_come_in_order_and_are_the_same_whatever_is_cached) {
    static const size_t rooms[] = {0, 8000, FL_PICTURE_CACHE_BYTES};
    for (size_t i = 0; i < FL_COUNT(rooms); i++) {
        fl_dataset *dataset = make_dataset((char[]){(char)('a' + i), '\0'}, i);
        fl_picture_cache *cache = NULL;
        if (rooms[i] > 0)
            assert_ok(fl_picture_cache_new(rooms[i], &cache, &test_error));
        exercise(dataset, 1, cache);
        exercise(dataset, 5, cache);
        fl_picture_cache_free(cache);
        fl_dataset_free(dataset);
    }
}

static fl_status load_one(fl_scene_loader *loader, const fl_dataset *dataset, uint32_t index) {
    fl_batch batch;
    FL_TRY(fl_scene_loader_queue(loader, &(fl_scene_request){dataset, &index, NULL, 1}, &test_error));
    return fl_scene_loader_take(loader, &batch, &test_error);
}

TEST(a_picture_that_vanishes_or_changes_is_named_unless_the_cache_had_room_for_it) {
    fl_dataset *dataset = make_dataset("vanishing", 7);
    fl_scene_sample first = fl_dataset_scene(dataset, 0);
    fl_scene resized = fl_framing_apply(&framing, first.height, first.width);
    fl_picture_cache *cache = NULL;
    fl_scene_loader *loader = NULL;
    assert_ok(
        fl_picture_cache_new(3 * (size_t)resized.height * (size_t)resized.width + 100, &cache, &test_error));
    assert_ok(fl_scene_loader_new(&(fl_scene_loader_settings){framing, 2, cache}, &loader, &test_error));
    for (uint32_t i = 0; i < 2; i++) {
        assert_ok(load_one(loader, dataset, i));
        assert_int_equal(remove(fl_dataset_scene(dataset, i).path), 0);
    }
    assert_ok(load_one(loader, dataset, 0));
    assert_failed(load_one(loader, dataset, 1), "01.png: No such file");
    fl_scene_sample third = fl_dataset_scene(dataset, 2);
    paint(third.path, &(fl_random){0}, (uint32_t)third.height % MOST_SIDE + 1, (uint32_t)third.width);
    assert_failed(load_one(loader, dataset, 2), "02.png has changed its size");
    assert_rejected(load_one(loader, dataset, PICTURES), "no sample 12");
    assert_ok(load_one(loader, dataset, 3));
    assert_failed(fl_scene_loader_take(loader, &(fl_batch){0}, &test_error), "no batch");
    fl_scene_loader_free(loader);
    fl_picture_cache_free(cache);
    fl_dataset_free(dataset);
}

TEST(held_out_pictures_keep_their_objects_under_the_jobs_numbers) {
    fl_dataset *whole = make_dataset("held", 3);
    json_t *names = json_pack("[s, s, s]", "rare", "absent", "common");
    fl_data_shape job;
    assert_ok(fl_scenes_shape_from_json(names, &job, &test_error));
    fl_dataset *parts[2];
    fl_data_source source = {.path = scratch_path("held"), .test_fraction = 0.25, .expected = &job};
    assert_ok(fl_dataset_load(&source, &parts[0], &parts[1], &test_error));
    assert_int_equal(fl_dataset_size(parts[1]), 3);
    fl_scene_counts sum = {0};
    unsigned seen = 0;
    for (size_t part = 0; part < 2; part++) {
        for (size_t i = 0; i < fl_dataset_size(parts[part]); i++) {
            fl_scene_sample sample = fl_dataset_scene(parts[part], i);
            size_t number = strtoul(fl_path_name(sample.path), NULL, 10);
            fl_scene_sample original = fl_dataset_scene(whole, number);
            seen ^= 1U << number;
            assert_int_equal(sample.object_count, original.object_count);
            for (int32_t k = 0; k < sample.object_count; k++) {
                assert_memory_equal(&sample.objects[k].box, &original.objects[k].box, sizeof(fl_box));
                assert_int_equal(sample.objects[k].label, original.objects[k].label == 0 ? 2 : 0);
            }
        }
        fl_scene_counts counts = fl_dataset_scene_counts(parts[part]);
        fl_scene_counts_add(&sum, &counts);
        fl_dataset_free(parts[part]);
    }
    assert_int_equal(seen, (1U << PICTURES) - 1);
    assert_int_equal(sum.objects + sum.skipped_boxes, PICTURES * (PICTURES - 1) / 2);
    fl_data_shape_free(&job);
    json_decref(names);
    fl_dataset_free(whole);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(batches_come_in_order_and_are_the_same_whatever_is_cached),
        cmocka_unit_test(a_picture_that_vanishes_or_changes_is_named_unless_the_cache_had_room_for_it),
        cmocka_unit_test(held_out_pictures_keep_their_objects_under_the_jobs_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
