#include "commands.h"

#include "base/file.h"

#include <inttypes.h>
#include <string.h>

enum { BATCH = 64 };

static const fl_option options[] = {
    {"data", "PATH", FL_OPTION_TEXT, offsetof(fl_model_settings, data),
     "A folder, or a file to take whole (required)", 0, 0},
    {"split", "S", FL_OPTION_TEXT, offsetof(fl_model_settings, split), "test (the default), train or all", 0,
     0},
    FL_DEVICE_OPTION,
    FL_THREADS_OPTION,
    FL_JSON_OPTION,
};

const fl_command fl_eval_command = {
    .name = "fl_model eval",
    .operands = "MODEL",
    .summary = "Score a saved model on a dataset.",
    .example = "fl_model eval runs/mnist_cnn/model.safetensors --data ~/mnist",
    .min_operands = 1,
    .max_operands = 1,
    .options = options,
    .option_count = FL_COUNT(options),
};

static fl_status score(const fl_saved_model *model, const fl_dataset *dataset, fl_error *error) {
    fl_batcher *batcher = NULL;
    fl_status status = fl_batcher_new(&model->shape, BATCH, &batcher, error);
    size_t size = fl_dataset_size(dataset);
    for (size_t first = 0; status == FL_OK && first < size; first += BATCH) {
        uint32_t indices[BATCH];
        for (size_t i = 0; i < BATCH; i++)
            indices[i] = (uint32_t)(first + i);
        fl_batch batch = fl_batcher_gather(batcher, dataset, indices, FL_MIN(size - first, BATCH));
        status = fl_network_evaluate(model->network, &batch, error);
    }
    fl_batcher_free(batcher);
    return status;
}

fl_status fl_eval_run(fl_saved_model *model, const fl_model_settings *settings, fl_words inputs,
                      fl_error *error) {
    (void)inputs;
    if (!settings->data)
        return FL_REJECT(error, "--data is needed, as in: %s", fl_eval_command.example);
    bool all = strcmp(settings->split, "all") == 0;
    bool wants_train = all || strcmp(settings->split, "train") == 0;
    bool wants_test = all || strcmp(settings->split, "test") == 0;
    if (!wants_train && !wants_test)
        return FL_REJECT(error, "--split needs test, train or all, not '%s'", settings->split);
    FL_TRY(fl_saved_model_start(model, settings, BATCH, error));

    fl_data_source source = {.format = "auto", .path = settings->data, .expected = &model->shape};
    fl_dataset *train = NULL;
    fl_dataset *test = NULL;
    fl_status status = fl_dataset_load(&source, &train, &test, error);
    if (status == FL_OK && (wants_train || !fl_is_folder(settings->data)))
        status = score(model, train, error);
    if (status == FL_OK && wants_test)
        status = score(model, test, error);
    fl_dataset_free(train);
    fl_dataset_free(test);
    FL_TRY(status);

    fl_totals totals;
    FL_TRY(fl_network_take_totals(model->network, &totals, error));
    if (totals.samples == 0)
        return FL_REJECT(error, "%s has no samples for --split %s; choose another split or path",
                         settings->data, settings->split);
    double accuracy = (double)totals.correct / (double)totals.samples;
    double loss = totals.loss / (double)totals.samples;
    if (settings->json)
        return fl_json_print(json_pack("{s:f, s:o, s:I}", "accuracy", accuracy, "loss", fl_json_number(loss),
                                       "samples", (json_int_t)totals.samples),
                             error);
    printf("accuracy %.4f (%" PRId64 " of %" PRId64 "), loss %.4f\n", accuracy, totals.correct,
           totals.samples, loss);
    return FL_OK;
}
