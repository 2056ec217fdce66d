/* The first byte chooses LEAF, CIFAR, a label file or text, and the rest is the file. */
#include "datasets/dataset.h"
#include "tests/fuzz/fuzz.h"

static const struct {
    const char *format, *file;
} kinds[] = {
    {"leaf", "train.json"}, {"cifar", "train.bin"}, {"images", "labels.txt"}, {"text", "ptb.train.txt"}};

static void check_batches(const fl_dataset *dataset) {
    fl_error error;
    fl_data_shape shape = fl_dataset_shape(dataset);
    fl_batcher *batcher = NULL;
    if (fl_batcher_new(&shape, 1, &batcher, &error) != FL_OK)
        return;
    for (uint32_t i = 0; i < fl_dataset_size(dataset); i++) {
        fl_batch batch = fl_batcher_gather(batcher, dataset, &i, 1);
        fuzz_require(!batch.lengths || (batch.lengths[0] >= 2 && batch.lengths[0] <= shape.steps + 1));
        for (int32_t step = 0; batch.lengths && step < batch.lengths[0]; step++)
            fuzz_require(batch.items[step] >= 0 && batch.items[step] < shape.classes);
    }
    fl_batcher_free(batcher);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    size_t kind = data[0] % FL_COUNT(kinds);
    fuzz_file("a b.png", data, 0);
    fuzz_file("c.jpg", data, 0);
    bool pictures = kind == 2; /* which are listed, and not opened */
    fl_data_source source = {.format = kinds[kind].format,
                             .path = fuzz_file(kinds[kind].file, data + 1, size - 1),
                             .test_fraction = 0.3,
                             .verbatim = pictures,
                             .names_only = pictures};
    fl_error error;
    fl_dataset *splits[2] = {NULL};
    if (fl_dataset_load(&source, &splits[0], &splits[1], &error) != FL_OK)
        return 0;
    for (size_t split = 0; split < FL_COUNT(splits); split++) {
        for (size_t i = 0; i < fl_dataset_size(splits[split]); i++) {
            int32_t label = fl_dataset_labels(splits[split])[i];
            fuzz_require(label >= 0 && label < fl_dataset_shape(splits[split]).classes);
        }
        if (!pictures)
            check_batches(splits[split]);
        fl_dataset_free(splits[split]);
    }
    return 0;
}
