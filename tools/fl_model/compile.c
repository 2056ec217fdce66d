#include "compile.h"

#include "base/log.h"
#include "tools/dlmdl/beneath.h"
#include "tools/dlmdl/targets.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const char *framework, *input, *compile_out, *log_out, *parameter_out;
    fl_words set;
    bool run, fresh, json;
} options;

#define OPTION(name, placeholder, type, help)                                                                \
    { #name, placeholder, FL_OPTION_##type, offsetof(options, name), help, 0, 0 }

static const fl_option option_table[] = {
    OPTION(input, "PATH", TEXT, "The model, with or without .dlmdl"),
    OPTION(framework, "F", TEXT, "tf (the default) or caffe"),
    OPTION(compile_out, "PREFIX", TEXT, "Starts the paths of the files written (default: the input's stem)"),
    OPTION(log_out, "DIR", TEXT, "Where the script keeps its log, and the job_dir of -r"),
    OPTION(parameter_out, "PATH", TEXT, "Replaces the file's checkpoint_path"),
    OPTION(run, NULL, FLAG, "Or -r: then train the model here, as fl_sim does"),
    OPTION(set, "KEY=VALUE", LIST, "With -r: set a recipe key; may be repeated"),
    OPTION(fresh, NULL, FLAG, "With -r: move the run that is there aside, and start over"),
    OPTION(json, NULL, FLAG, "Print the result as JSON"),
};

const fl_command fl_compile_command = {
    .name = "fl_model compile",
    .operands = "[PATH]",
    .summary = "Write a .dlmdl model for TensorFlow or Caffe.\n"
               "TensorFlow gets a Keras script, PREFIX.py. Caffe gets PREFIX_net.prototxt and\n"
               "PREFIX_sol.prototxt, and nets for testing and deployment.",
    .example = "fl_model compile --framework=tf --input=MNIST_LeNet --compile_out=out/lenet -r --set "
               "data.path=$HOME/mnist",
    .max_operands = 1,
    .options = option_table,
    .option_count = FL_COUNT(option_table),
};

static fl_status find_input(const char *given, fl_path *path, fl_error *error) {
    if (!given)
        return FL_REJECT(error, "fl_model compile needs --input=PATH, a .dlmdl file");
    FL_TRY(given[0] == '~' ? fl_path_absolute(path, given, error) : fl_path_format(path, error, "%s", given));
    if (fl_is_dlmdl_path(path->text) && fl_exists(path->text))
        return FL_OK;
    FL_TRY(fl_path_format(path, error, "%s.dlmdl", path->text));
    return fl_exists(path->text)     ? FL_OK
           : fl_is_dlmdl_path(given) ? FL_REJECT(error, "%s does not exist", given)
                                     : FL_REJECT(error, "%s does not exist", path->text);
}

/* A prefix that ends with a slash is a folder, for files with the input's stem. */
static fl_status find_prefix(const char *given, const char *input, fl_path *prefix, fl_error *error) {
    const char *name = fl_path_name(input);
    int stem = !given || fl_ends_with(given, "/") ? (int)(strlen(name) - strlen(".dlmdl")) : 0;
    FL_TRY(fl_path_format(prefix, error, "%s%.*s", given ? given : "", stem, name));
    return prefix->text[0] == '~' ? fl_path_absolute(prefix, prefix->text, error) : FL_OK;
}

static fl_status complete(fl_dlmdl *file, const options *given, fl_error *error) {
    fl_dlmdl_options *it = &file->options;
    const char *missing = !file->optimizer.type ? "an optimiser layer, such as sgd"
                          : !it->batch_size     ? "learning_option.batch_size"
                          : !it->iteration      ? "learning_option.iteration"
                                                : NULL;
    it->test_batch_size = it->test_batch_size ? it->test_batch_size : it->batch_size;
    it->checkpoint_path = given->parameter_out ? given->parameter_out : it->checkpoint_path;
    return missing ? FL_REJECT(error, "%s lacks %s, which training needs", file->path, missing) : FL_OK;
}

static fl_status write_files(const fl_target_files *out, const char *prefix, const options *given,
                             fl_error *error) {
    fl_path path;
    fl_path_parent(&path, prefix);
    FL_TRY(fl_folder_make(path.text, error));
    json_t *paths = json_array();
    fl_status status = FL_OK;
    for (size_t i = 0; i < out->count && status == FL_OK; i++) {
        const fl_text *text = &out->files[i].text;
        status = text->failed ? FL_NO_MEMORY(error)
                              : fl_path_format(&path, error, "%s%s", prefix, out->files[i].ending);
        if (status == FL_OK)
            status = fl_file_write(path.text, text->data ? text->data : "", text->size, error);
        if (status == FL_OK && !given->json)
            puts(path.text);
        json_array_append_new(paths, fl_json_text(path.text));
    }
    if (status == FL_OK && given->json && !given->run)
        status = fl_json_print(json_pack("{s:O}", "files", paths), error);
    json_decref(paths);
    return status;
}

static void report_caffe(const fl_dlmdl *file, const char *prefix) {
    const fl_dlmdl_options *it = &file->options;
    bool jpeg = file->input.source == FL_DLMDL_JPEG;
    if (jpeg && !(it->label_path && fl_exists(it->label_path)))
        fl_log("there is no label file here, so write %s_train.txt and %s_test.txt, with an image's name and "
               "class on each line, or compile again where the data is",
               prefix, prefix);
    if (!jpeg && !(it->file_format && strstr(it->file_format, "mdb")))
        fl_log("Caffe needs %s to be an LMDB database", it->data_path);
    if (it->retrain)
        fl_log("for RETRAIN, give `caffe train` a --snapshot");
}

static fl_status compile(const char *input, const char *prefix, const options *given, fl_error *error) {
    bool caffe = strcmp(given->framework, "caffe") == 0;
    if (!caffe && strcmp(given->framework, "tf") != 0)
        return FL_REJECT(error, "--framework must be tf or caffe, not '%s'", given->framework);
    fl_dlmdl file;
    fl_target_files out = {0};
    fl_status status = fl_dlmdl_read(&file, input, error);
    if (status == FL_OK)
        status = complete(&file, given, error);
    if (status == FL_OK)
        status = (caffe ? fl_target_caffe
                        : fl_target_keras)(&file, &(fl_target_paths){prefix, given->log_out}, &out, error);
    if (status == FL_OK)
        status = write_files(&out, prefix, given, error);
    if (status == FL_OK && caffe)
        report_caffe(&file, prefix);
    if (status == FL_OK && !given->run) /* fl_sim reports for itself */
        fl_dlmdl_report(&file, file.options.workers > 1 ? "every worker but one" : "");
    fl_target_files_free(&out);
    fl_dlmdl_free(&file);
    return status;
}

static fl_status train(const char *input, const options *given, fl_error *error) {
    fl_path program;
    if (!realpath("/proc/self/exe", program.text))
        return FL_FAIL(error, "cannot find where fl_model is: %s", strerror(errno));
    fl_path_parent(&program, program.text);
    FL_TRY(fl_path_join(&program, program.text, "fl_sim", error));
    const char **words = calloc(2 * given->set.count + 8, sizeof *words);
    if (!words)
        return FL_NO_MEMORY(error);
    const char **word = words;
    *word++ = program.text;
    for (size_t i = 0; i < given->set.count; i++) {
        *word++ = "--set";
        *word++ = given->set.items[i];
    }
    if (given->log_out) {
        *word++ = "--job-dir";
        *word++ = given->log_out;
    }
    if (given->fresh)
        *word++ = "--fresh";
    if (given->json)
        *word++ = "--json";
    *word++ = "--";
    *word = input;
    fflush(stdout);
    execv(program.text, (char *const *)words);
    fl_status status = FL_FAIL(error, "cannot run %s: %s", program.text, strerror(errno));
    free((void *)words);
    return status;
}

static fl_status run(const options *given, fl_words operands, fl_error *error) {
    if (given->input && operands.count > 0)
        return FL_REJECT(error, "unexpected argument '%s'; --input already names the model",
                         operands.items[0]);
    if (!given->run && (given->set.count > 0 || given->fresh))
        return FL_REJECT(error,
                         "--set and --fresh are for -r; the files written follow the .dlmdl file alone");
    fl_path input;
    fl_path prefix;
    FL_TRY(find_input(operands.count > 0 ? operands.items[0] : given->input, &input, error));
    FL_TRY(find_prefix(given->compile_out, input.text, &prefix, error));
    FL_TRY(compile(input.text, prefix.text, given, error));
    return given->run ? train(input.text, given, error) : FL_OK;
}

fl_status fl_compile_main(int argc, char **argv, fl_error *error) {
    static char long_form[] = "--run";
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], "-r") == 0)
            argv[i] = long_form;
    options given = {.framework = "tf"};
    fl_arguments arguments;
    fl_status status = fl_command_parse(&fl_compile_command, argc, argv, &given, &arguments, error);
    if (status == FL_OK && !arguments.answered)
        status = run(&given, arguments.operands, error);
    fl_arguments_free(&arguments);
    return status;
}
