/* A .dlmdl file that is accepted must compile for TensorFlow, and give a recipe values that it accepts. */
#include "tests/fuzz/fuzz.h"
#include "tools/dlmdl/beneath.h"
#include "tools/dlmdl/targets.h"

static void compile(fl_dlmdl *file) {
    fl_error error;
    fl_target_files out = {0};
    const fl_target_paths paths = {"out", NULL};
    fuzz_require(fl_target_keras(file, &paths, &out, &error) == FL_OK);
    fl_target_files_free(&out);
    file->options.label_path = file->options.test_label_path = NULL; /* it would read them */
    fuzz_require(fl_target_caffe(file, &paths, &out, &error) != FL_FAILED);
    fl_target_files_free(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fl_error error;
    fl_dlmdl file;
    fl_recipe recipe = {0};
    fl_status status = fl_dlmdl_parse(&file, (const char *)data, size, "input.dlmdl", &error);
    fuzz_require(status != FL_FAILED);
    if (status == FL_OK) {
        fuzz_require(fl_recipe_open_dlmdl(&recipe, file.path, &error) == FL_OK);
        fuzz_require(fl_recipe_adopt(&recipe, &file, &error) == FL_OK);
    }
    if (status == FL_OK && file.optimizer.type)
        compile(&file);
    fl_recipe_free(&recipe);
    fl_dlmdl_free(&file);
    return 0;
}
