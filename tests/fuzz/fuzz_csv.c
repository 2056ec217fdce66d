/* The input is read as a table. What loads, and a shard that is made of it, must give sound batches. */
#include "base/file.h"
#include "datasets/format.h"
#include "datasets/storage.h"
#include "datasets/table_settings.h"
#include "tests/fuzz/fuzz.h"

#include <math.h>

static void check_batches(const fl_dataset *rows) {
    fl_error error;
    fl_batcher *batcher = NULL;
    if (fl_batcher_new(&rows->shape, 1, &batcher, &error) != FL_OK)
        return;
    const fl_table *table = rows->shape.table;
    for (uint32_t row = 0; row < rows->size; row++) {
        fl_batch batch = fl_batcher_gather(batcher, rows, &row, 1);
        for (int64_t i = 0; i < table->features; i++)
            fuzz_require(isfinite(batch.inputs[i]));
        for (int64_t i = 0; i < table->id_columns; i++)
            fuzz_require(batch.items[i] >= FL_UNKNOWN_ITEM && batch.items[i] < table->items);
        fuzz_require(rows->labels[row] >= 0 && rows->labels[row] < rows->shape.classes);
    }
    fl_batcher_free(batcher);
}

static void check_file(const char *path, const fl_dataset *copied) {
    fl_error error;
    fl_dataset *rows[2];
    fl_data_source source = {.format = "csv", .path = path, .expected = &copied->shape};
    if (fl_dataset_load(&source, &rows[0], &rows[1], &error) == FL_OK)
        check_batches(rows[0]);
    fl_dataset_free(rows[0]);
    fl_dataset_free(rows[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fl_error error;
    fl_table_settings settings = {.label = size % 2 ? "1" : NULL};
    fl_data_source source = {
        .format = "csv", .path = fuzz_file("table", data, size), .table = &settings, .verbatim = true};
    fl_csv_format.detect(source.path);
    fl_dataset *train = NULL;
    fl_dataset *test = NULL;
    if (fl_dataset_load(&source, &train, &test, &error) == FL_OK) {
        fl_path folder;
        fl_path shard;
        fl_path_parent(&folder, source.path);
        fuzz_require(fl_path_join(&shard, folder.text, fl_csv_format.shard_files[0], &error) == FL_OK);
        fuzz_require(fl_csv_format.write(folder.text, train, test, &error) == FL_OK);
        check_file(source.path, train);
        check_file(shard.text, train);
    }
    fl_dataset_free(train);
    fl_dataset_free(test);
    return 0;
}
