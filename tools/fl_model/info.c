#include "commands.h"

#include <inttypes.h>

static const fl_option options[] = {FL_JSON_OPTION};

const fl_command fl_info_command = {
    .name = "fl_model info",
    .operands = "MODEL",
    .summary = "Describe a saved model, or list the tensors of any safetensors file.",
    .example = "fl_model info runs/mnist_cnn/model.safetensors",
    .min_operands = 1,
    .max_operands = 1,
    .options = options,
    .option_count = FL_COUNT(options),
};

static json_t *describe(const fl_saved_model *model) {
    const fl_layout *layout = fl_safetensors_layout(model->file);
    json_t *tensors = json_array();
    for (size_t i = 0; i < layout->count; i++) {
        const fl_tensor *tensor = &layout->tensors[i];
        if (json_array_append_new(tensors, json_pack("{s:s, s:o}", "name", tensor->name, "shape",
                                                     fl_shape_to_json(tensor))) != 0) {
            json_decref(tensors);
            return NULL;
        }
    }
    const char *text = fl_safetensors_metadata(model->file, "flurry.round");
    int64_t round = 0;
    return json_pack("{s:O?, s:s?, s:o?, s:I, s:O?, s:o}", "model", json_object_get(model->card, "name"),
                     "job", fl_safetensors_metadata(model->file, "flurry.job"), "round",
                     text && fl_parse_integer(text, &round) ? json_integer(round) : NULL, "parameters",
                     (json_int_t)fl_layout_parameters(layout), "card", model->card, "tensors", tensors);
}

static void print_row(const char *indent, const char *name, const char *value) {
    char line[512];
    if (!value)
        return;
    fl_format(line, sizeof line, "%s%-14s %s", indent, name, value);
    fl_make_printable(line);
    puts(line);
}

fl_status fl_info_run(fl_saved_model *model, const fl_model_settings *settings, fl_words inputs,
                      fl_error *error) {
    (void)inputs;
    if (settings->json)
        return fl_json_print_exactly(describe(model), error);
    const char *name = json_string_value(json_object_get(model->card, "name"));
    print_row("", "Model", name ? name : "not described in the file");
    print_row("", "Job", fl_safetensors_metadata(model->file, "flurry.job"));
    print_row("", "Round", fl_safetensors_metadata(model->file, "flurry.round"));
    if (model->card)
        fl_presenter_of(model)->print_input(model);
    const fl_layout *layout = fl_safetensors_layout(model->file);
    printf("%-14s %" PRId64 "\n", "Parameters", fl_layout_parameters(layout));
    for (size_t i = 0; i < layout->count; i++) {
        char shape[FL_SHAPE_TEXT];
        fl_shape_format(shape, layout->tensors[i].rank, layout->tensors[i].shape);
        print_row("  ", layout->tensors[i].name, shape);
    }
    return FL_OK;
}
