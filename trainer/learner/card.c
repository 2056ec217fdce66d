#include "trainer/learner/card.h"

#include <inttypes.h>

enum { MAX_OPTIONS = 64, PIXEL_DIVISOR = 255 };

static json_t *numbered_labels(int64_t classes) {
    json_t *labels = json_array();
    for (int64_t i = 0; i < classes; i++) {
        if (json_array_append_new(labels, json_sprintf("%" PRId64, i)) != 0) {
            json_decref(labels);
            return NULL;
        }
    }
    return labels;
}

fl_status fl_card_make(const char *name, const json_t *options, const fl_data_shape *shape,
                       const json_t *labels, json_t **card, fl_error *error) {
    *card = NULL;
    FL_TRY(fl_data_shape_check(shape, error));
    if (labels && (int64_t)json_array_size(labels) != shape->classes)
        return FL_REJECT(error, "%zu labels are given for %" PRId64 " classes", json_array_size(labels),
                         shape->classes);
    *card =
        json_pack("{s:o, s:o, s:[I, I, I], s:{s:i}, s:o}", "name", fl_json_text(name), "options",
                  options ? json_deep_copy(options) : json_object(), "input", (json_int_t)shape->channels,
                  (json_int_t)shape->height, (json_int_t)shape->width, "preprocessing", "divide_by",
                  PIXEL_DIVISOR, "labels", labels ? json_deep_copy(labels) : numbered_labels(shape->classes));
    return *card ? FL_OK : FL_NO_MEMORY(error);
}

static fl_status read_shape(const json_t *card, fl_data_shape *shape, fl_error *error) {
    json_int_t sizes[3] = {0};
    if (json_unpack(json_object_get(card, "input"), "[III!]", &sizes[0], &sizes[1], &sizes[2]) != 0)
        return FL_REJECT(error, "the model card's input is not [channels, height, width]");
    const json_t *labels = json_object_get(card, "labels");
    bool valid = json_is_array(labels);
    for (size_t i = 0; valid && i < json_array_size(labels); i++)
        valid = json_is_string(json_array_get(labels, i));
    if (!valid)
        return FL_REJECT(error, "the model card's labels are not a list of strings");
    *shape = (fl_data_shape){sizes[0], sizes[1], sizes[2], (int64_t)json_array_size(labels)};
    return fl_data_shape_check(shape, error);
}

static fl_status read_options(json_t *object, fl_model_option options[MAX_OPTIONS], size_t *count,
                              fl_error *error) {
    if (!json_is_object(object) || json_object_size(object) > MAX_OPTIONS)
        return FL_REJECT(error, "the model card's options are not an object of at most %d numbers",
                         MAX_OPTIONS);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(object, name, value) {
        if (!json_is_number(value))
            return FL_REJECT(error, "the model option '%s' must be a number", name);
        options[(*count)++] = (fl_model_option){name, json_number_value(value)};
    }
    return FL_OK;
}

fl_status fl_card_build(const json_t *card, fl_graph **graph, fl_data_shape *shape, fl_error *error) {
    *graph = NULL;
    const char *name = json_string_value(json_object_get(card, "name"));
    if (!name)
        return FL_REJECT(error, "the model card has no name");
    FL_TRY(read_shape(card, shape, error));
    /* To pass over an unknown step would feed the model other values than it was trained on. */
    const json_t *steps = json_object_get(card, "preprocessing");
    if (json_object_size(steps) != 1 ||
        json_number_value(json_object_get(steps, "divide_by")) != PIXEL_DIVISOR)
        return FL_REJECT(error,
                         "the model card's preprocessing is not {\"divide_by\": %d}, the only kind that "
                         "Flurry %s applies",
                         PIXEL_DIVISOR, FL_VERSION);
    fl_model_option options[MAX_OPTIONS];
    fl_model_spec spec = {name, shape->channels, shape->height, shape->width, shape->classes, options, 0};
    FL_TRY(read_options(json_object_get(card, "options"), options, &spec.option_count, error));
    return fl_model_build(&spec, graph, error);
}
