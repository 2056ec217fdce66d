#include "tools/dlmdl/beneath.h"

#include "base/log.h"

#include <string.h>
#include <strings.h>

enum { USUAL_STEPS = 100 };

/* The first failure is kept. */
typedef struct {
    fl_recipe *recipe;
    const fl_dlmdl *file;
    fl_status status;
    fl_error *error;
} offering;

static bool is_given(const offering *to, const char *key) {
    return json_object_get(to->recipe->origins, key);
}

static const json_t *value_of(const offering *to, const char *key) {
    return json_object_get(to->recipe->values, key);
}

/* Takes the reference to `value`. */
static void offer(offering *to, const char *key, json_t *value) {
    if (to->status == FL_OK && !is_given(to, key))
        to->status = value ? fl_recipe_set_from(to->recipe, key, value, to->file->path, to->error)
                           : FL_NO_MEMORY(to->error);
    json_decref(value);
}

/* Neither offers a 0. */
static void offer_count(offering *to, const char *key, int64_t value) {
    if (value != 0)
        offer(to, key, json_integer(value));
}

static void offer_number(offering *to, const char *key, double value) {
    if (value != 0)
        offer(to, key, json_real(value));
}

static void offer_optimizer(offering *to, const fl_dlmdl_optimizer *it) {
    bool plain =
        strcmp(it->type, "momentum") == 0 || (strcmp(it->type, "nesterov") == 0 && it->momentum == 0);
    offer(to, "local.lr", json_real(it->lr));
    offer_number(to, "local.clip_value", it->clip);
    const char *rule = plain ? "sgd" : it->type;
    offer(to, "local.optimizer", json_string(rule));
    if (strcmp(json_string_value(value_of(to, "local.optimizer")), rule) == 0) {
        offer_number(to, "local.momentum", it->momentum);
        offer_number(to, "local.epsilon", it->epsilon);
        offer_number(to, "local.accumulator", it->accumulator);
        if (strcmp(it->type, "adam") == 0) {
            offer(to, "local.beta1", json_real(it->beta1));
            offer(to, "local.beta2", json_real(it->beta2));
        }
        if (strcmp(it->type, "adadelta") == 0 || strcmp(it->type, "rmsprop") == 0)
            offer(to, "local.rho", json_real(it->decay));
    }
    offer(to, "local.keep_optimizer", json_true());
    if (strcmp(it->schedule, "fix") != 0 && !is_given(to, "local.schedule.name")) {
        offer(to, "local.schedule.name", json_string(it->schedule));
        offer(to, "local.schedule.unit", json_string("step"));
        offer_number(to, "local.schedule.factor", it->factor);
        offer_count(to, "local.schedule.every", it->step);
        if (strcmp(it->schedule, "inv") == 0)
            offer(to, "local.schedule.power", json_real(it->power));
    }
}

static int64_t common_divisor(int64_t a, int64_t b) {
    return b == 0 ? a : common_divisor(b, a % b);
}

static int64_t divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

/* A round ends at each test and at the last iteration. Where rounds would then be very short, the iterations
 * are dealt evenly to one round for each test. */
static void offer_rounds(offering *to, const fl_dlmdl_options *options) {
    int64_t interval =
        FL_MIN(options->test_interval ? options->test_interval : USUAL_STEPS, options->iteration);
    int64_t steps = common_divisor(options->iteration, interval);
    if (steps * 10 < interval)
        steps = divide_up(options->iteration, divide_up(options->iteration, interval));
    if (!is_given(to, "local.epochs"))
        offer_count(to, "local.steps", steps);
    int64_t chosen = json_integer_value(value_of(to, "local.steps"));
    int64_t each = chosen > 0 ? chosen : steps;
    offer_count(to, "rounds", divide_up(options->iteration, each));
    if (chosen > 0)
        offer_count(to, "evaluate.every", FL_MAX((interval + chosen / 2) / chosen, 1));
}

static void offer_shape(offering *to, const fl_dlmdl_input *input) {
    const int64_t *size = input->shape.size;
    if (input->source == FL_DLMDL_PTB) {
        offer(to, "data.format", json_string("text"));
        offer_count(to, "data.vocabulary", input->classes);
        offer_count(to, "data.num_steps", input->steps);
        return;
    }
    offer_count(to, "data.classes", input->classes);
    offer(to, "data.input",
          json_pack("[III]", (json_int_t)size[0], (json_int_t)size[1], (json_int_t)size[2]));
}

/* The images reader takes a label file in place of the folder that holds it. */
static const char *path_of(const fl_dlmdl *file, const char *folder, const char *labels) {
    return file->input.source == FL_DLMDL_JPEG && labels ? labels : folder;
}

/* The file's paths and format go together: a recipe that names its own data takes none of them. */
static void offer_data(offering *to) {
    static const char *const formats[] = {[FL_DLMDL_MNIST] = "idx",
                                          [FL_DLMDL_CIFAR10] = "cifar",
                                          [FL_DLMDL_JPEG] = "images",
                                          [FL_DLMDL_PTB] = "text"};
    const fl_dlmdl_options *options = &to->file->options;
    const char *path = path_of(to->file, options->data_path, options->label_path);
    const char *test = path_of(to->file, options->test_data_path, options->test_label_path);
    if (is_given(to, "data.path") || !path)
        return;
    offer(to, "data.format", json_string(formats[to->file->input.source]));
    offer(to, "data.path", json_string(path));
    if (test && strcmp(test, path) != 0)
        offer(to, "data.test", json_string(test));
}

/* One worker alone says nothing of how many sites hold the shards that a recipe names. */
static void offer_cluster(offering *to, const fl_dlmdl_options *options) {
    const char *path = json_string_value(value_of(to, "data.path"));
    if (options->workers > 1 || !path || !strstr(path, "{id}"))
        offer_count(to, "federation.trainers", options->workers);
    if (!is_given(to, "network.servers"))
        offer_count(to, "federation.servers", options->servers);
}

fl_status fl_recipe_adopt(fl_recipe *recipe, const fl_dlmdl *file, fl_error *error) {
    /* A file that replaces a built-in model takes its options away too. */
    if (fl_recipe_is_overridden(recipe, "model.file") && !fl_recipe_is_overridden(recipe, "model.options"))
        FL_TRY(fl_recipe_set_value(recipe, "model.options", json_null(), error));
    offering to = {recipe, file, FL_OK, error};
    to.status = fl_recipe_set_from(recipe, "model.layers", file->layers, file->path, error);
    offer_shape(&to, &file->input);
    offer_data(&to);
    offer_cluster(&to, &file->options);
    offer_count(&to, "local.batch_size", file->options.batch_size);
    if (file->options.iteration > 0)
        offer_rounds(&to, &file->options);
    if (file->optimizer.type)
        offer_optimizer(&to, &file->optimizer);
    return to.status;
}

static void report(const fl_dlmdl *file, bool own_data) {
    const fl_dlmdl_options *options = &file->options;
    bool lmdb = options->file_format && strstr(options->file_format, "mdb");
    const struct {
        const char *name;
        bool given;
    } idle[] = {{"RETRAIN (a job resumes from its job_dir, or starts from model.weights)", options->retrain},
                {"train_display", options->train_display > 0},
                {"checkpoint_path", options->checkpoint_path},
                {"checkpoint_interval", options->checkpoint_interval > 0},
                {"test_batch_size", options->test_batch_size > 0},
                {"test_iteration", options->test_iteration > 0},
                {"the data's paths (data.path is given)", !own_data && options->data_path}};
    char list[320] = "";
    for (size_t i = 0; i < FL_COUNT(idle); i++)
        if (idle[i].given)
            fl_append(list, sizeof list, "%s%s", list[0] ? ", " : "", idle[i].name);
    fl_dlmdl_report(file, list);
    if (own_data && lmdb)
        fl_log("%s names an LMDB database, which Flurry does not read; set data.path to the files that it "
               "was made from",
               file->path);
}

fl_status fl_recipe_expand_file(fl_recipe *recipe, fl_error *error) {
    const char *given = json_string_value(json_object_get(recipe->values, "model.file"));
    if (!given)
        return FL_OK;
    fl_path path;
    FL_TRY(given[0] == '~' ? fl_path_absolute(&path, given, error)
                           : fl_path_format(&path, error, "%s", given));
    bool own_data = !json_object_get(recipe->origins, "data.path");
    fl_dlmdl file;
    fl_status status = fl_dlmdl_read(&file, path.text, error);
    if (status == FL_OK)
        status = fl_recipe_adopt(recipe, &file, error);
    if (status == FL_OK)
        report(&file, own_data);
    fl_dlmdl_free(&file);
    return status;
}

bool fl_is_dlmdl_path(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ".dlmdl") == 0;
}

fl_status fl_recipe_open_dlmdl(fl_recipe *recipe, const char *path, fl_error *error) {
    FL_TRY(fl_recipe_parse(recipe, "{}", 2, path, error));
    return fl_recipe_set_value(recipe, "model.file", json_string(path), error);
}
