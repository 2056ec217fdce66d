/* The input is one byte that gives the length of the labels file, that file, and then the images file. */
#include "datasets/dataset.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fl_error error;
    if (size == 0 || data[0] >= size)
        return 0;
    fuzz_file("labels.idx", data + 1, data[0]);
    fl_data_source source = {.format = "auto",
                             .path = fuzz_file("images.idx", data + 1 + data[0], size - 1 - data[0])};
    fl_dataset *train = NULL;
    fl_dataset *test = NULL;
    if (fl_dataset_load(&source, &train, &test, &error) != FL_OK)
        return 0;
    for (size_t i = 0; i < fl_dataset_size(train); i++)
        fuzz_require(fl_dataset_labels(train)[i] < fl_dataset_shape(train).classes);
    fl_dataset_free(train);
    fl_dataset_free(test);
    return 0;
}
