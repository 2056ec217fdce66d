#include "nn/model.h"

#include "base/text.h"
#include "nn/models/models.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const fl_model_type *const model_types[] = {
    &fl_mnist_cnn_model,
    &fl_lenet_model,
    &fl_mnist_mlp_model,
    &fl_mnist_softmax_model,
    &fl_linear_model,
    &fl_mlp_model,
    &fl_gru4rec_model,
    &fl_faster_rcnn_tiny_model,
    &fl_faster_rcnn_r18_fpn_model,
    &fl_faster_rcnn_r50_fpn_model,
};

/* Finds `word` among `count` names, or refuses it with the nearest name or else all of them. */
static fl_status find_name(const char *what, const char *word, const char *const *names, size_t count,
                           size_t *index, fl_error *error) {
    fl_suggestion suggestion = {.word = word};
    char all[512] = "";
    for (*index = 0; *index < count; ++*index) {
        if (strcmp(names[*index], word) == 0)
            return FL_OK;
        fl_suggestion_offer(&suggestion, names[*index]);
        fl_append(all, sizeof all, "%s%s", *index ? ", " : "", names[*index]);
    }
    if (suggestion.best)
        return FL_REJECT(error, "unknown %s \"%s\"; did you mean \"%s\"?", what, word, suggestion.best);
    return FL_REJECT(error, "unknown %s \"%s\"; there are %s", what, word, count ? all : "none");
}

static fl_status find_model(const char *name, const fl_model_type **type, fl_error *error) {
    const char *names[FL_COUNT(model_types)];
    for (size_t i = 0; i < FL_COUNT(model_types); i++)
        names[i] = model_types[i]->name;
    size_t index;
    FL_TRY(find_name("model", name, names, FL_COUNT(names), &index, error));
    *type = model_types[index];
    return FL_OK;
}

static fl_status check_option(const fl_model_setting *setting, double value, fl_error *error) {
    const int least = setting->range == FL_RANGE_SIZE;
    if (setting->range == FL_RANGE_FRACTION) {
        if (!(value >= 0 && value < (double)setting->max))
            return FL_REJECT(error, "option %s must be at least 0 and below %" PRId64 ", not %g",
                             setting->name, setting->max, value);
    } else if (!(value >= least && value <= (double)setting->max) || value != floor(value)) {
        return FL_REJECT(error, "option %s must be a whole number from %d to %" PRId64 ", not %g",
                         setting->name, least, setting->max, value);
    }
    return FL_OK;
}

static fl_status read_options(const fl_model_type *type, const fl_model_spec *spec, fl_model_value *values,
                              fl_error *error) {
    const char *names[FL_MAX_MODEL_OPTIONS] = {0};
    size_t count = 0;
    for (; count < FL_MAX_MODEL_OPTIONS && type->options[count].name; count++) {
        names[count] = type->options[count].name;
        values[count] =
            (fl_model_value){(double)type->options[count].standard, type->options[count].standard};
    }
    for (size_t i = 0; i < spec->option_count; i++) {
        const fl_model_option *given = &spec->options[i];
        size_t index;
        FL_TRY(find_name("option", given->name, names, count, &index, error));
        FL_TRY(check_option(&type->options[index], given->value, error));
        values[index] = (fl_model_value){given->value, (int64_t)given->value};
    }
    return FL_OK;
}

static fl_status build(const fl_model_type *type, const fl_model_spec *spec, const fl_description_data *given,
                       fl_graph **graph, fl_error *error) {
    fl_model_value values[FL_MAX_MODEL_OPTIONS] = {{0}};
    FL_TRY(read_options(type, spec, values, error));
    if (spec->classes < 1)
        return FL_REJECT(error, "it needs at least one class");
    if (type->describe) {
        const fl_description_data data = {.kind = type->sample_kind,
                                          .shape = {spec->channels, spec->height, spec->width},
                                          .classes = spec->classes};
        return type->describe(values, given ? given : &data, graph, error);
    }
    const fl_detector_settings detector = type->detector(values);
    FL_TRY(fl_graph_new_for_scenes(&detector, graph, error));
    return type->build(*graph, values, spec->classes, error);
}

fl_status fl_model_sample_kind(const char *name, fl_sample_kind *kind, fl_error *error) {
    const fl_model_type *type;
    FL_TRY(find_model(name, &type, error));
    *kind = type->sample_kind;
    return FL_OK;
}

const fl_model_option *fl_model_scratch_options(const char *name, size_t *count) {
    const fl_model_type *type;
    fl_error unused;
    const bool found = find_model(name, &type, &unused) == FL_OK;
    *count = found ? type->scratch_option_count : 0;
    return found ? type->scratch_options : NULL;
}

fl_status fl_model_build(const fl_model_spec *spec, fl_graph **graph, fl_error *error) {
    return fl_model_build_for(spec, NULL, graph, error);
}

fl_status fl_model_build_for(const fl_model_spec *spec, const fl_description_data *data, fl_graph **graph,
                             fl_error *error) {
    *graph = NULL;
    const fl_model_type *type;
    FL_TRY(find_model(spec->name, &type, error));
    const fl_status status = build(type, spec, data, graph, error);
    if (status != FL_OK) {
        fl_error_prefix(error, "model %s", spec->name);
        fl_graph_free(*graph);
        *graph = NULL;
    }
    return status;
}
