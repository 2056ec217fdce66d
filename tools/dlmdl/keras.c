/* The TensorFlow target: keras_script.py, followed by the model and its settings. */
#include "tools/dlmdl/entry.h"

#include <inttypes.h>
#include <string.h>

extern const char fl_keras_script[];

typedef struct {
    fl_text *out;
    const fl_dlmdl *file;
    json_t *indices; /* an entry's name -> the number of its variable */
} script;

#define PUT(...) fl_text_printf(to->out, __VA_ARGS__)

static const char *truth(bool value) {
    return value ? "True" : "False";
}

/* A JSON string is a Python literal too. */
static void put_text(const script *to, const char *text) {
    json_t *string = text ? fl_json_text(text) : NULL;
    if (text)
        fl_json_format(to->out, string);
    else
        PUT("None");
    json_decref(string);
}

static long long variable_of(const script *to, const fl_target_entry *entry, size_t input) {
    return fl_target_integer(to->indices, json_string_value(json_array_get(entry->inputs, input)));
}

/* Images are channels last in the script. */
static long long axis_of(const fl_target_entry *entry) {
    long long axis = fl_target_entry_axis(entry, 0);
    return entry->input.rank == 3 ? (axis + 1) % 3 + 1 : axis;
}

static void put_sizes(const script *to, fl_dlmdl_shape shape) {
    if (shape.rank == 3)
        PUT("(%" PRId64 ", %" PRId64 ", %" PRId64 ")", shape.size[1], shape.size[2], shape.size[0]);
    else
        PUT("(%" PRId64 ",)", shape.size[0]);
}

static void put_initializer(const script *to, const char *argument, const json_t *init) {
    const char *type = fl_target_text(init, "type");
    PUT(",\n        %s_initializer=", argument);
    if (strcmp(type, "constant") == 0)
        PUT("initializers.Constant(%s)", FL_SETTING(init, "value"));
    else if (strcmp(type, "uniform") == 0)
        PUT("initializers.RandomUniform(%s, %s)", FL_SETTING(init, "min"), FL_SETTING(init, "max"));
    else if (strcmp(type, "xavier") == 0)
        PUT("scaled(1, \"%s\", \"uniform\")", fl_target_text(init, "mode"));
    else if (strcmp(type, "msra") == 0)
        PUT("scaled(2, \"%s\", \"untruncated_normal\")", fl_target_text(init, "mode"));
    else
        PUT("initializers.%sNormal(%s, %s)", strcmp(type, "normal") == 0 ? "Random" : "Truncated",
            FL_SETTING(init, "mean"), FL_SETTING(init, "std"));
}

/* Keras's L2 term has no half in it. `prefix` is "" for the weight's settings, or "bias_". */
static void put_tensor(const script *to, const char *argument, const json_t *settings, const char *prefix) {
    char keys[3][16];
    fl_format(keys[0], sizeof keys[0], "%sinit", prefix);
    fl_format(keys[1], sizeof keys[1], "%sl1", prefix);
    fl_format(keys[2], sizeof keys[2], "%sl2", prefix);
    if (json_object_get(settings, keys[0]))
        put_initializer(to, argument, json_object_get(settings, keys[0]));
    if (json_object_get(settings, keys[1]) || json_object_get(settings, keys[2]))
        PUT(",\n        %s_regularizer=keras.regularizers.L1L2(%s, %s / 2)", argument,
            FL_SETTING(settings, keys[1]), FL_SETTING(settings, keys[2]));
}

/* Ends a layer's arguments, and begins its call. */
static void put_name(const script *to, const fl_target_entry *entry) {
    PUT(",\n        name=named(");
    put_text(to, entry->name);
    PUT("))(");
}

static void put_weighted_end(const script *to, const fl_target_entry *entry) {
    PUT(", use_bias=%s", truth(fl_target_flag(entry->settings, "bias")));
    put_tensor(to, "kernel", entry->settings, "");
    put_tensor(to, "bias", entry->settings, "bias_");
    put_name(to, entry);
}

static void put_input(const script *to, const fl_target_entry *entry, long long x) {
    (void)x;
    PUT("keras.Input(");
    put_sizes(to, entry->output);
    PUT(", dtype=\"%s\")", to->file->input.source == FL_DLMDL_PTB ? "int32" : "float32");
}

static void put_conv(const script *to, const fl_target_entry *entry, long long x) {
    fl_target_entry_window it = fl_target_entry_window_of(entry);
    PUT("layers.Conv2D(%" PRId64 ", (%lld, %lld), (%lld, %lld), groups=%lld", entry->output.size[0],
        it.kernel[0], it.kernel[1], it.stride[0], it.stride[1], fl_target_integer(entry->settings, "groups"));
    put_weighted_end(to, entry);
    if (it.after[0] + it.after[1] > 0)
        PUT("pad(x%lld, (%lld, %lld), (%lld, %lld)))", x, it.before[0], it.before[1], it.after[0],
            it.after[1]);
    else
        PUT("x%lld)", x);
}

static void put_pool(const script *to, const fl_target_entry *entry, long long x) {
    fl_target_entry_window it = fl_target_entry_window_of(entry);
    PUT("%s(x%lld, kernel=(%lld, %lld), stride=(%lld, %lld), before=(%lld, %lld)", entry->type, x,
        it.kernel[0], it.kernel[1], it.stride[0], it.stride[1], it.before[0], it.before[1]);
    PUT(", output=(%" PRId64 ", %" PRId64 ")", entry->output.size[1], entry->output.size[2]);
    if (fl_target_entry_is(entry, "avg_pool"))
        PUT(", counted=(%lld, %lld)", it.same ? 0 : it.before[0], it.same ? 0 : it.before[1]);
    PUT(")");
}

static void put_linear(const script *to, const fl_target_entry *entry, long long x) {
    PUT("layers.Dense(%lld", fl_target_integer(entry->settings, "outputs"));
    put_weighted_end(to, entry);
    PUT(entry->input.rank == 3 ? "reshape(x%lld, -1))" : "x%lld)", x);
}

static void put_embedding(const script *to, const fl_target_entry *entry, long long x) {
    PUT("layers.Embedding(%d, %lld", FL_DLMDL_WORDS, fl_target_integer(entry->settings, "outputs"));
    put_tensor(to, "embeddings", entry->settings, "");
    put_name(to, entry);
    PUT("x%lld)", x);
}

static void put_cell(const script *to, const fl_target_entry *entry, long long x) {
    bool lstm = fl_target_entry_is(entry, "lstm");
    PUT("layers.%s(%lld, return_sequences=True",
        lstm                               ? "LSTM"
        : fl_target_entry_is(entry, "gru") ? "GRU"
                                           : "SimpleRNN",
        fl_target_integer(entry->settings, "outputs"));
    put_tensor(to, "kernel", entry->settings, "");
    put_tensor(to, "recurrent", entry->settings, "");
    if (lstm) {
        PUT(",\n        unit_forget_bias=False, bias_initializer=forget_bias(");
        put_text(to, entry->name);
        PUT(", %s)", FL_SETTING(entry->settings, "forget_bias"));
    }
    put_name(to, entry);
    PUT(entry->input.rank == 3 ? "x%lld[..., 0])" : "x%lld)", x);
}

static void put_prelu(const script *to, const fl_target_entry *entry, long long x) {
    PUT("layers.PReLU(shared_axes=list(range(1, %d))",
        entry->input.rank + fl_target_flag(entry->settings, "shared"));
    put_tensor(to, "alpha", entry->settings, "");
    put_name(to, entry);
    PUT("x%lld)", x);
}

static void put_batch_norm(const script *to, const fl_target_entry *entry, long long x) {
    PUT("layers.BatchNormalization(momentum=1 - %s, epsilon=%s", FL_SETTING(entry->settings, "momentum"),
        FL_SETTING(entry->settings, "epsilon"));
    put_name(to, entry);
    PUT("x%lld)", x);
}

static void put_lrn(const script *to, const fl_target_entry *entry, long long x) {
    const json_t *it = entry->settings;
    PUT("lrn(x%lld, size=%lld, alpha=%s, beta=%s, k=%s, within_channel=%s)", x, fl_target_integer(it, "size"),
        FL_SETTING(it, "alpha"), FL_SETTING(it, "beta"), FL_SETTING(it, "k"),
        truth(fl_target_flag(it, "within_channel")));
}

static void put_join(const script *to, const fl_target_entry *entry, long long x) {
    if (fl_target_entry_is(entry, "concat"))
        PUT("layers.Concatenate(%lld)", axis_of(entry));
    else
        PUT("layers.%s()", fl_target_entry_is(entry, "add")       ? "Add"
                           : fl_target_entry_is(entry, "maximum") ? "Maximum"
                                                                  : "Multiply");
    PUT("([x%lld", x);
    for (size_t i = 1; i < json_array_size(entry->inputs); i++)
        PUT(", x%lld", variable_of(to, entry, i));
    PUT("])");
}

static void put_reshape(const script *to, const fl_target_entry *entry, long long x) {
    PUT("reshape(x%lld", x);
    for (int i = 0; i < entry->output.rank; i++)
        PUT(", %" PRId64, entry->output.size[i]);
    PUT(")");
}

static void put_reduce(const script *to, const fl_target_entry *entry, long long x) {
    PUT("reduce(x%lld, \"%s\"", x, fl_target_text(entry->settings, "operation"));
    for (size_t i = 0; i < json_array_size(json_object_get(entry->settings, "axis")); i++)
        PUT(", %d", fl_target_entry_axis(entry, i));
    PUT(")");
}

static void put_slice(const script *to, const fl_target_entry *entry, long long x) {
    PUT("x%lld[", x);
    for (long long i = 0; i < axis_of(entry); i++)
        PUT(":, ");
    PUT("%lld:%lld]", fl_target_integer(entry->settings, "start"), fl_target_integer(entry->settings, "end"));
}

/* A type has a function, or else a format for its input's number and then its one setting. */
static const struct {
    const char *type;
    void (*put)(const script *to, const fl_target_entry *entry, long long x);
    const char *format, *setting;
} writers[] = {
    {"input", .put = put_input},
    {"conv", .put = put_conv},
    {"max_pool", .put = put_pool},
    {"avg_pool", .put = put_pool},
    {"linear", .put = put_linear},
    {"embedding", .put = put_embedding},
    {"lstm", .put = put_cell},
    {"gru", .put = put_cell},
    {"rnn", .put = put_cell},
    {"prelu", .put = put_prelu},
    {"batch_norm", .put = put_batch_norm},
    {"lrn", .put = put_lrn},
    {"add", .put = put_join},
    {"multiply", .put = put_join},
    {"maximum", .put = put_join},
    {"concat", .put = put_join},
    {"reshape", .put = put_reshape},
    {"reduce", .put = put_reduce},
    {"slice", .put = put_slice},
    {"relu", NULL, "relu(x%lld, slope=%s)", "slope"},
    {"elu", NULL, "ops.elu(x%lld, alpha=%s)", "alpha"},
    {"scale", NULL, "x%lld * %s", "factor"},
    {"dropout", NULL, "dropout(x%lld, rate=%s)", "rate"},
    {"sigmoid", NULL, "ops.sigmoid(x%lld)%.0s", ""},
    {"last_step", NULL, "x%lld[:, -1]%.0s", ""},
};

static fl_status put_layer(const script *to, const fl_target_entry *entry, fl_error *error) {
    long long x = entry->inputs ? variable_of(to, entry, 0) : 0;
    for (size_t i = 0; i < FL_COUNT(writers); i++) {
        if (!fl_target_entry_is(entry, writers[i].type))
            continue;
        if (writers[i].put)
            writers[i].put(to, entry, x);
        else
            PUT(writers[i].format, x, FL_SETTING(entry->settings, writers[i].setting));
        return FL_OK;
    }
    return FL_REJECT(error, "%s: layer %s: the TensorFlow target has no %s", to->file->path, entry->name,
                     entry->type);
}

static fl_status put_model(const script *to, const fl_target_entry *loss, fl_error *error) {
    PUT("\n\n# The model and its settings.\n\n\ndef build_model():\n");
    for (size_t i = 0; i + 1 < json_array_size(to->file->layers); i++) {
        fl_target_entry entry = fl_target_entry_at(to->file, i);
        if (json_object_set_new(to->indices, entry.name, json_integer((json_int_t)i)) != 0)
            return FL_NO_MEMORY(error);
        PUT("    x%zu = ", i);
        FL_TRY(put_layer(to, &entry, error));
        PUT("\n");
    }
    PUT("    return keras.Model(x0, x%lld)\n", variable_of(to, loss, 0));
    return FL_OK;
}

static void put_optimizer(const script *to, const fl_dlmdl_optimizer *it) {
#define NUMBER(field) fl_numeral_of(it->field).text
    PUT("\n\ndef build_optimizer():\n    return keras.optimizers.");
    if (strcmp(it->type, "adam") == 0)
        PUT("Adam(beta_1=%s, beta_2=%s, epsilon=%s", NUMBER(beta1), NUMBER(beta2), NUMBER(epsilon));
    else if (strcmp(it->type, "adagrad") == 0)
        PUT("Adagrad(initial_accumulator_value=%s, epsilon=%s", NUMBER(accumulator), NUMBER(epsilon));
    else if (strcmp(it->type, "adadelta") == 0)
        PUT("Adadelta(rho=%s, epsilon=%s", NUMBER(decay), NUMBER(epsilon));
    else if (strcmp(it->type, "rmsprop") == 0)
        PUT("RMSprop(rho=%s, momentum=%s, epsilon=%s", NUMBER(decay), NUMBER(momentum), NUMBER(epsilon));
    else
        PUT("SGD(momentum=float(%s), nesterov=%s", NUMBER(momentum),
            truth(strcmp(it->type, "nesterov") == 0));
    PUT(", clipvalue=%s)\n\n\ndef learning_rate(step):\n    return %s", it->clip > 0 ? NUMBER(clip) : "None",
        NUMBER(lr));
    if (strcmp(it->schedule, "step") == 0)
        PUT(" * %s ** (step // %" PRId64 ")", NUMBER(factor), it->step);
    if (strcmp(it->schedule, "inv") == 0)
        PUT(" * (1 + %s * step) ** -%s", NUMBER(factor), NUMBER(power));
    PUT("\n");
}

static void put_path(const script *to, const char *name, const char *path) {
    PUT("    %s=", name);
    put_text(to, path);
    PUT(",\n");
}

static void put_settings(const script *to, const fl_target_entry *loss, const char *log_out) {
    static const char *const readers[] = {[FL_DLMDL_MNIST] = "mnist",
                                          [FL_DLMDL_CIFAR10] = "cifar10",
                                          [FL_DLMDL_JPEG] = "jpeg",
                                          [FL_DLMDL_PTB] = "ptb"};
    const fl_dlmdl_input *input = &to->file->input;
    const fl_dlmdl_options *options = &to->file->options;
    PUT("\n\nSETTINGS = Settings(\n    read=read_%s,\n    shape=", readers[input->source]);
    put_sizes(to, input->shape);
    PUT(",\n    classes=%" PRId64 ",\n    divide_by=%g,\n", input->classes, FL_MAX(input->divide_by, 1));
    PUT("    loss=\"%s\",\n    sum_steps=%s,\n    top_k=%lld,\n", fl_target_text(loss->settings, "function"),
        truth(fl_target_flag(loss->settings, "sum_steps")), fl_target_integer(loss->settings, "top_k"));
#define PUT_COUNT(field) PUT("    " #field "=%" PRId64 ",\n", options->field)
    PUT_COUNT(batch_size);
    PUT_COUNT(iteration);
    PUT_COUNT(train_display);
    PUT_COUNT(test_batch_size);
    PUT_COUNT(test_iteration);
    PUT_COUNT(test_interval);
    PUT_COUNT(checkpoint_interval);
    PUT("    retrain=%s,\n", truth(options->retrain));
    put_path(to, "data_path", options->data_path);
    put_path(to, "label_path", options->label_path);
    put_path(to, "test_data_path", options->test_data_path);
    put_path(to, "test_label_path", options->test_label_path);
    put_path(to, "checkpoint_path", options->checkpoint_path);
    put_path(to, "log_out", log_out);
    PUT(")\n\nif __name__ == \"__main__\":\n    main(SETTINGS, build_model, build_optimizer(), "
        "learning_rate)\n");
}

fl_status fl_target_keras(const fl_dlmdl *file, const fl_target_paths *paths, fl_target_files *out,
                          fl_error *error) {
    script to = {fl_target_file_start(out, ".py"), file, json_object()};
    fl_target_entry loss = fl_target_entry_at(file, json_array_size(file->layers) - 1);
    fl_text_add(to.out, fl_keras_script, strlen(fl_keras_script));
    fl_status status = put_model(&to, &loss, error);
    put_optimizer(&to, &file->optimizer);
    put_settings(&to, &loss, paths->log_out);
    json_decref(to.indices);
    return status;
}
