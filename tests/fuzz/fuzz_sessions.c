/* The input is read as a click log and as a catalogue. What loads must come back the same from a shard. */
#include "base/file.h"
#include "datasets/catalogue.h"
#include "datasets/format.h"
#include "datasets/storage.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static void check_round_trip(const fl_dataset *train, const fl_dataset *test, const char *beside) {
    fl_error error;
    fl_path folder;
    fl_path file;
    fl_path_parent(&folder, beside);
    fuzz_require(fl_path_join(&file, folder.text, fl_sessions_format.shard_files[0], &error) == FL_OK);
    fuzz_require(fl_sessions_format.write(folder.text, train, test, &error) == FL_OK);
    fl_dataset *again[2];
    fl_data_source source = {.format = "auto", .path = file.text, .verbatim = true};
    fuzz_require(fl_dataset_load(&source, &again[0], &again[1], &error) == FL_OK);
    fuzz_require(again[0]->size == train->size);
    fuzz_require(memcmp(again[0]->starts, train->starts, (train->size + 1) * sizeof(size_t)) == 0);
    for (size_t click = 0; click < train->starts[train->size]; click++)
        fuzz_require(strcmp(fl_sessions_item_id(again[0], click), fl_sessions_item_id(train, click)) == 0);
    fl_dataset_free(again[0]);
    fl_dataset_free(again[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { DIGITS_OF_A_SLOW_COUNT = 16 };
    fl_error error;
    fl_data_source source = {.format = "sessions", .path = fuzz_file("log", data, size), .verbatim = true};
    fl_dataset *train = NULL;
    fl_dataset *test = NULL;
    if (fl_dataset_load(&source, &train, &test, &error) == FL_OK) {
        for (size_t i = 0; i < train->size; i++)
            fuzz_require(train->starts[i + 1] - train->starts[i] >= 2);
        check_round_trip(train, test, source.path);
    }
    fl_dataset_free(train);
    fl_dataset_free(test);
    fl_data_shape shape = {0};
    if (size > DIGITS_OF_A_SLOW_COUNT &&
        fl_catalogue_read(source.path, &source.columns, &shape, &error) == FL_OK)
        fuzz_require(fl_data_shape_check(&shape, &error) == FL_OK);
    fl_data_shape_free(&shape);
    return 0;
}
