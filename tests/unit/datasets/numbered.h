/* A dataset whose samples can be told apart. */
#ifndef FL_TESTS_UNIT_DATASETS_NUMBERED_H
#define FL_TESTS_UNIT_DATASETS_NUMBERED_H

#include "datasets/storage.h"
#include "tests/support/check.h"

/* Sample i is one pixel of value i % 256, with the label i % classes. */
static inline fl_dataset *numbered(size_t size, int64_t classes) {
    fl_dataset *dataset = NULL;
    assert_ok(fl_images_new(&(fl_data_shape){.channels = 1, .height = 1, .width = 1, .classes = classes},
                            size, &dataset, &test_error));
    dataset->format = "idx";
    for (size_t i = 0; i < size; i++) {
        dataset->pixels[i] = (uint8_t)i;
        dataset->labels[i] = (int32_t)(i % (size_t)classes);
    }
    return dataset;
}

#endif
