#include "commands.h"

static const fl_option options[] = {
    {"top", "N", FL_OPTION_INTEGER, offsetof(fl_model_settings, top),
     "How many items or words to list (default 20)", 1, FL_MAX_ITEMS},
    {"as-is", NULL, FL_OPTION_FLAG, offsetof(fl_model_settings, as_is),
     "Only resize a picture: do not invert, crop or centre", 0, 0},
    {"min-score", "S", FL_OPTION_NUMBER, offsetof(fl_model_settings, min_score),
     "The least score of a box that is listed (default 0.5)", 0, 1},
    {"draw", "DIR", FL_OPTION_TEXT, offsetof(fl_model_settings, draw),
     "Write each picture there as PNG, with its labelled boxes", 0, 0},
    FL_DEVICE_OPTION,
    FL_THREADS_OPTION,
    FL_JSON_OPTION,
};

const fl_command fl_predict_command = {
    .name = "fl_model predict",
    .operands = "MODEL INPUT...",
    .summary = "Classify PNG or JPEG pictures, or find their objects; give the likeliest next item or word;\n"
               "or predict the label of each row of a table.",
    .example = "fl_model predict runs/mnist_cnn/model.safetensors seven.png",
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .options = options,
    .option_count = FL_COUNT(options),
};

fl_status fl_predict_run(fl_saved_model *model, const fl_model_settings *settings, fl_words inputs,
                         fl_error *error) {
    FL_TRY(fl_check_box_option(model, "draw", settings->draw, error));
    return fl_presenter_of(model)->predict(model, settings, inputs, error);
}
