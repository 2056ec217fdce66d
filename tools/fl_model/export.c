#include "commands.h"
#include "onnx/model.h"

#include "base/file.h"

#include <stdlib.h>
#include <sys/stat.h>

static const fl_option options[] = {
    {"onnx", "FILE", FL_OPTION_TEXT, offsetof(fl_model_settings, onnx), "Where the ONNX model goes", 0, 0},
    {"every-step", NULL, FL_OPTION_FLAG, offsetof(fl_model_settings, every_step),
     "Sessions, text: give scores after each step, not only the last", 0, 0},
    {"encoded", NULL, FL_OPTION_FLAG, offsetof(fl_model_settings, encoded),
     "Tables: leave the scaling and encoding out, and with them float64", 0, 0},
    {"external-data", NULL, FL_OPTION_FLAG, offsetof(fl_model_settings, external_data),
     "Put the weights in FILE.data, as is always done above 2 GiB", 0, 0},
    FL_JSON_OPTION,
};

const fl_command fl_export_command = {
    .name = "fl_model export",
    .operands = "MODEL",
    .summary = "Write a saved model of images, tables, sessions or text as ONNX, with a free batch size.",
    .example = "fl_model export runs/mnist_cnn/model.safetensors --onnx mnist_cnn.onnx",
    .min_operands = 1,
    .max_operands = 1,
    .options = options,
    .option_count = FL_COUNT(options),
};

static fl_status check_target(const char *model, const char *path, fl_error *error) {
    struct stat source, target;
    if (stat(path, &target) != 0)
        return FL_OK;
    if (!S_ISREG(target.st_mode))
        return FL_REJECT(error, "%s is not a plain file; give --onnx a file's name", path);
    if (stat(model, &source) == 0 && source.st_dev == target.st_dev && source.st_ino == target.st_ino)
        return FL_REJECT(error, "%s is the model itself; give --onnx another name", path);
    if (fl_ends_with(path, ".safetensors"))
        return FL_REJECT(
            error, "%s would be overwritten, and is named as a saved model; give --onnx another name", path);
    return FL_OK;
}

static fl_status check(const fl_saved_model *model, const fl_model_settings *settings, fl_error *error) {
    const fl_sample_kind kind = model->graph->sample_kind;
    if (kind == FL_SAMPLE_SCENE)
        return FL_REJECT(error, "%s is a detector, which cannot be exported; torchvision loads it as it is",
                         model->path);
    if (settings->every_step && kind != FL_SAMPLE_SESSION)
        return FL_REJECT(error, "--every-step is for models of sessions or text, and %s is not one",
                         model->path);
    if (settings->encoded && kind != FL_SAMPLE_TABLE)
        return FL_REJECT(error, "--encoded is for models of tables, and %s is not one", model->path);
    fl_path data;
    FL_TRY(fl_path_format(&data, error, "%s.data", settings->onnx));
    FL_TRY(check_target(model->path, settings->onnx, error));
    FL_TRY(check_target(model->path, data.text, error));
    fl_path_parent(&data, settings->onnx);
    return fl_folder_make(data.text, error);
}

static void print_ports(const char *title, const json_t *ports) {
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i), *shape = json_object_get(port, "shape");
        printf("  %-7s %-14s %-8s", title, json_string_value(json_object_get(port, "name")),
               json_string_value(json_object_get(port, "type")));
        for (size_t k = 0; k < json_array_size(shape); k++) {
            const json_t *side = json_array_get(shape, k);
            if (json_is_string(side))
                printf("%s %s", k > 0 ? " x" : "", json_string_value(side));
            else
                printf("%s %" JSON_INTEGER_FORMAT, k > 0 ? " x" : "", json_integer_value(side));
        }
        putchar('\n');
    }
}

static fl_status report(const fl_onnx *onnx, const fl_model_settings *settings, bool apart, fl_error *error) {
    fl_path data;
    FL_TRY(fl_path_format(&data, error, "%s.data", settings->onnx));
    json_t *result = json_pack("{s:o, s:o, s:o, s:o}", "onnx", fl_json_text(settings->onnx), "data",
                               apart ? fl_json_text(data.text) : json_null(), "inputs",
                               fl_onnx_ports(onnx, false), "outputs", fl_onnx_ports(onnx, true));
    if (settings->json || !result)
        return fl_json_print(result, error);
    printf("Wrote %s%s%s\n", settings->onnx, apart ? ", which must stay beside " : "",
           apart ? data.text : "");
    print_ports("Input", json_object_get(result, "inputs"));
    print_ports("Output", json_object_get(result, "outputs"));
    json_decref(result);
    return FL_OK;
}

static fl_status write_model(const fl_saved_model *model, const fl_model_settings *settings,
                             const float *weights, fl_onnx *onnx, fl_error *error) {
    static const char *const keys[] = {"flurry.model", "flurry.job", "flurry.round"};
    for (size_t i = 0; i < FL_COUNT(keys); i++)
        if (fl_safetensors_metadata(model->file, keys[i]))
            fl_onnx_metadata(onnx, keys[i], fl_safetensors_metadata(model->file, keys[i]));
    const fl_onnx_source source = {.graph = model->graph,
                                   .weights = weights,
                                   .table = settings->encoded ? NULL : model->shape.table,
                                   .regresses = model->shape.table && fl_table_regresses(model->shape.table),
                                   .classes = model->shape.classes,
                                   .every_step = settings->every_step};
    if (source.table)
        FL_TRY(fl_check_scaling(model, error));
    FL_TRY(fl_onnx_translate(onnx, &source, error));
    bool apart = settings->external_data;
    FL_TRY(fl_onnx_save(onnx, settings->onnx, &apart, error));
    return report(onnx, settings, apart, error);
}

fl_status fl_export_run(fl_saved_model *model, const fl_model_settings *settings, fl_words inputs,
                        fl_error *error) {
    (void)inputs;
    if (!settings->onnx || !settings->onnx[0])
        return FL_REJECT(error, "fl_model export needs --onnx FILE");
    float *weights = NULL;
    fl_onnx *onnx = NULL;
    fl_status status = model->graph ? check(model, settings, error) : FL_OK;
    if (status == FL_OK)
        status = fl_saved_model_read(model, &weights, error);
    if (status == FL_OK)
        status = fl_onnx_new(&onnx, error);
    if (status == FL_OK)
        status = write_model(model, settings, weights, onnx, error);
    fl_onnx_free(onnx);
    free(weights);
    return status;
}
