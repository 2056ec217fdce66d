#include "commands.h"
#include "compile.h"

#include "base/log.h"

typedef fl_status (*model_action)(fl_saved_model *model, const fl_model_settings *settings, fl_words inputs,
                                  fl_error *error);

static fl_status run(const fl_command *command, model_action action, int argc, char **argv, fl_error *error) {
    fl_model_settings settings = {
        .device = "auto", .split = "test", .threads = 1, .top = FL_RANK_CUTOFF, .min_score = 0.5};
    fl_arguments arguments;
    fl_saved_model model = {0};
    fl_status status = fl_command_parse(command, argc, argv, &settings, &arguments, error);
    if (status == FL_OK && !arguments.answered) {
        fl_words words = arguments.operands;
        status = fl_saved_model_open(&model, words.items[0], error);
        if (status == FL_OK)
            status = action(&model, &settings, (fl_words){words.items + 1, words.count - 1}, error);
    }
    fl_saved_model_close(&model);
    fl_arguments_free(&arguments);
    return status;
}

static fl_status export_model(int argc, char **argv, fl_error *error) {
    return run(&fl_export_command, fl_export_run, argc, argv, error);
}

static fl_status eval(int argc, char **argv, fl_error *error) {
    return run(&fl_eval_command, fl_eval_run, argc, argv, error);
}

static fl_status predict(int argc, char **argv, fl_error *error) {
    return run(&fl_predict_command, fl_predict_run, argc, argv, error);
}

int main(int argc, char **argv) {
    static const fl_subcommand verbs[] = {
        {"info", &fl_info_command, fl_info_run},
        {"export", &fl_export_command, export_model},
        {"eval", &fl_eval_command, eval},
        {"predict", &fl_predict_command, predict},
        {"compile", &fl_compile_command, fl_compile_main},
    };
    fl_error error;
    fl_log_name("fl_model");
    return fl_log_exit(fl_subcommand_run("fl_model", verbs, FL_COUNT(verbs), argc, argv, &error), &error);
}
