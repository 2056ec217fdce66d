#include "commands.h"
#include "layer_list.h"

#include <inttypes.h>

static const fl_option options[] = {{"set", "KEY=VALUE", FL_OPTION_LIST, offsetof(fl_model_settings, set),
                                     "Set a recipe key; may be repeated", 0, 0},
                                    FL_JSON_OPTION};

const fl_command fl_info_command = {
    .name = "fl_model info",
    .operands = "MODEL|RECIPE",
    .summary = "List the layers of a saved model or a recipe, with their shapes, parameters and FLOPs.\n"
               "Of any other safetensors file, list the tensors.",
    .example = "fl_model info runs/mnist_cnn/model.safetensors",
    .min_operands = 1,
    .max_operands = 1,
    .options = options,
    .option_count = FL_COUNT(options),
};

static const char *metadata(const fl_saved_model *model, const char *key) {
    return model->file ? fl_safetensors_metadata(model->file, key) : NULL;
}

static json_t *describe(const fl_saved_model *model, const fl_layout *layout) {
    json_t *tensors = json_array();
    for (size_t i = 0; i < layout->count; i++) {
        const fl_tensor *tensor = &layout->tensors[i];
        if (json_array_append_new(tensors, json_pack("{s:s, s:o}", "name", tensor->name, "shape",
                                                     fl_shape_to_json(tensor))) != 0) {
            json_decref(tensors);
            return NULL;
        }
    }
    const char *text = metadata(model, "flurry.round");
    const fl_graph *graph = model->graph;
    int64_t round = 0;
    return json_pack("{s:O?, s:s?, s:o?, s:I, s:o, s:O?, s:o, s:o}", "model",
                     json_object_get(model->card, "name"), "job", metadata(model, "flurry.job"), "round",
                     text && fl_parse_integer(text, &round) ? json_integer(round) : NULL, "parameters",
                     (json_int_t)fl_layout_parameters(layout), "flops",
                     graph ? json_integer((json_int_t)fl_layer_list_flops(graph)) : json_null(), "card",
                     model->card, "layers", graph ? fl_layer_list_to_json(graph) : json_null(), "tensors",
                     tensors);
}

static void print_row(const char *indent, const char *name, const char *value) {
    char line[512];
    if (!value)
        return;
    fl_format(line, sizeof line, "%s%-14s %s", indent, name, value);
    fl_make_printable(line);
    puts(line);
}

static void print_layers(const fl_saved_model *model) {
    static const char *const units[] = {[FL_SAMPLE_IMAGE] = "an image",
                                        [FL_SAMPLE_SESSION] = "a click",
                                        [FL_SAMPLE_SCENE] = "the largest square picture and its proposals",
                                        [FL_SAMPLE_TEXT] = "a word",
                                        [FL_SAMPLE_TABLE] = "a row"};
    printf("%-14s %.0f forward, for %s\n\n", "FLOPs", fl_layer_list_flops(model->graph),
           units[model->shape.kind]);
    fl_layer_list_print(model->graph);
    puts("\nTensors");
}

static fl_status report(const fl_saved_model *model, const fl_layout *layout, bool as_json, fl_error *error) {
    if (as_json)
        return fl_json_print_exactly(describe(model, layout), error);
    const char *name = json_string_value(json_object_get(model->card, "name"));
    print_row("", "Model", name ? name : model->file ? "not described in the file" : "external");
    print_row("", "Job", metadata(model, "flurry.job"));
    print_row("", "Round", metadata(model, "flurry.round"));
    if (model->graph)
        fl_presenter_of(model)->print_input(model);
    printf("%-14s %" PRId64 "\n", "Parameters", fl_layout_parameters(layout));
    if (model->graph)
        print_layers(model);
    for (size_t i = 0; i < layout->count; i++) {
        char shape[FL_SHAPE_TEXT];
        fl_shape_format(shape, layout->tensors[i].rank, layout->tensors[i].shape);
        print_row("  ", layout->tensors[i].name, shape);
    }
    return FL_OK;
}

static fl_status inform(const char *path, const fl_model_settings *settings, fl_error *error) {
    const bool is_recipe = fl_names_recipe(path);
    if (!is_recipe && settings->set.count > 0)
        return FL_REJECT(error, "--set is for recipes, and %s is taken for a saved model", path);
    fl_saved_model model;
    fl_layout planned = {0};
    fl_status status = is_recipe ? fl_saved_model_plan(&model, path, settings->set, &planned, error)
                                 : fl_saved_model_open(&model, path, error);
    if (status == FL_OK)
        status =
            report(&model, is_recipe ? &planned : fl_safetensors_layout(model.file), settings->json, error);
    fl_layout_free(&planned);
    fl_saved_model_close(&model);
    return status;
}

fl_status fl_info_run(int argc, char **argv, fl_error *error) {
    fl_model_settings settings = {0};
    fl_arguments arguments;
    fl_status status = fl_command_parse(&fl_info_command, argc, argv, &settings, &arguments, error);
    if (status == FL_OK && !arguments.answered)
        status = inform(arguments.operands.items[0], &settings, error);
    fl_arguments_free(&arguments);
    return status;
}
