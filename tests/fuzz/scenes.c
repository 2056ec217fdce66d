#include "tests/fuzz/scenes.h"

#include "base/file.h"
#include "datasets/format.h"
#include "datasets/scenes.h"
#include "tests/fuzz/fuzz.h"

#include <ftw.h>
#include <math.h>
#include <png.h>
#include <string.h>

enum { HEIGHT = 12, WIDTH = 20 };

static void paint(const char *folder, const char *name) {
    static const uint8_t pixels[HEIGHT * WIDTH];
    fl_error error;
    fl_path path;
    png_image image = {
        .version = PNG_IMAGE_VERSION, .width = WIDTH, .height = HEIGHT, .format = PNG_FORMAT_GRAY};
    fuzz_require(fl_path_join(&path, folder, name, &error) == FL_OK);
    fuzz_require(fl_exists(path.text) || png_image_write_to_file(&image, path.text, 0, pixels, 0, NULL));
}

static int remove_file(const char *path, const struct stat *about, int type, struct FTW *walk) {
    (void)about, (void)walk;
    return type == FTW_F ? remove(path) : 0;
}

static void compare(fl_scene_sample first, fl_scene_sample again) {
    fuzz_require(first.object_count == again.object_count);
    for (int32_t i = 0; i < first.object_count; i++) {
        const fl_object *object = &first.objects[i];
        fl_box box = object->box;
        fl_box other = again.objects[i].box;
        fuzz_require(0 <= box.left && box.left < box.right && box.right <= (float)first.width);
        fuzz_require(0 <= box.top && box.top < box.bottom && box.bottom <= (float)first.height);
        fuzz_require(object->label == again.objects[i].label && object->kind == again.objects[i].kind);
        fuzz_require(box.left == other.left && box.top == other.top);
        fuzz_require(fabsf(box.right - other.right) + fabsf(box.bottom - other.bottom) < 1e-5F);
    }
}

static void check_round_trip(const char *folder, const fl_dataset *train, const fl_dataset *test) {
    fl_error error;
    fl_path shard;
    const fl_data_format *format = NULL;
    fuzz_require(fl_data_format_find(fl_dataset_format(train), &format, &error) == FL_OK);
    fuzz_require(fl_path_join(&shard, folder, "shard", &error) == FL_OK);
    fuzz_require(format->write(shard.text, train, test, &error) == FL_OK);
    fl_dataset *again[2];
    fl_data_shape shape = fl_dataset_shape(train);
    fuzz_require(fl_dataset_load(&(fl_data_source){.path = shard.text, .expected = &shape}, &again[0],
                                 &again[1], &error) == FL_OK);
    fuzz_require(fl_dataset_size(again[0]) == fl_dataset_size(train));
    for (size_t i = 0; i < fl_dataset_size(train); i++)
        compare(fl_dataset_scene(train, i), fl_dataset_scene(again[0], i));
    fl_dataset_free(again[0]);
    fl_dataset_free(again[1]);
    nftw(shard.text, remove_file, 4, FTW_PHYS);
}

void fuzz_scenes(const char *format, const char *path) {
    fl_error error;
    fl_path folder;
    fl_path_parent(&folder, path);
    paint(folder.text, "a.png");
    paint(folder.text, "b.png");
    fl_dataset *train = NULL;
    fl_dataset *test = NULL;
    if (fl_dataset_load(&(fl_data_source){.format = format, .path = path}, &train, &test, &error) == FL_OK)
        check_round_trip(folder.text, train, test);
    fl_dataset_free(train);
    fl_dataset_free(test);
}
