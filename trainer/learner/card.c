#include "trainer/learner/card.h"

#include "datasets/table.h"
#include "trainer/learner/layers.h"
#include "trainer/learner/task.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_OPTIONS = 64 };

static json_t *own_labels(const fl_data_shape *shape) {
    json_t *labels = json_array();
    for (int64_t i = 0; i < shape->classes; i++) {
        json_t *label = shape->vocabulary ? json_string(fl_vocabulary_id(shape->vocabulary, (size_t)i))
                                          : json_sprintf("%" PRId64, i);
        if (json_array_append_new(labels, label) != 0) {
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
    json_t *made = json_pack("{s:o, s:o}", "name", fl_json_text(name), "options",
                             options ? json_deep_copy(options) : json_object());
    if (json_object_update_new(made, fl_task_type_of(shape->kind)->write_input(shape)) != 0 ||
        json_object_set_new(made, "labels", labels ? json_deep_copy(labels) : own_labels(shape)) != 0) {
        json_decref(made);
        return FL_NO_MEMORY(error);
    }
    *card = made;
    return FL_OK;
}

/* Numbers get the ten digits of our JSON files, so that a card in memory builds what a stored one does. */
fl_status fl_card_set_layers(json_t *card, const json_t *layers, fl_error *error) {
    char *text = json_dumps(layers, JSON_COMPACT | JSON_REAL_PRECISION(10));
    json_t *rounded = text ? json_loads(text, 0, NULL) : NULL;
    free(text);
    return json_object_set_new(card, "layers", rounded) == 0 ? FL_OK : FL_NO_MEMORY(error);
}

/* Layers can be fed anything, so their card's `input` decides. */
static fl_sample_kind kind_of_input(const json_t *card) {
    const char *input = json_string_value(json_object_get(card, "input"));
    if (input && strcmp(input, "table") == 0)
        return FL_SAMPLE_TABLE;
    return !input ? FL_SAMPLE_IMAGE : strcmp(input, "text") == 0 ? FL_SAMPLE_TEXT : FL_SAMPLE_SESSION;
}

static fl_status read_shape(const json_t *card, const char *name, fl_data_shape *shape, fl_error *error) {
    fl_sample_kind kind = kind_of_input(card);
    if (!json_object_get(card, "layers"))
        FL_TRY(fl_model_sample_kind(name, &kind, error));
    if (kind == FL_SAMPLE_SESSION && kind_of_input(card) == FL_SAMPLE_TEXT)
        kind = FL_SAMPLE_TEXT;
    const json_t *labels = json_object_get(card, "labels");
    bool valid = json_is_array(labels);
    for (size_t i = 0; valid && i < json_array_size(labels); i++)
        valid = json_is_string(json_array_get(labels, i));
    if (!valid)
        return FL_REJECT(error, "the model card's labels are not a list of strings");
    FL_TRY(fl_task_type_of(kind)->read_input(card, shape, error));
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
        if (!json_is_number(value) && !json_is_boolean(value))
            return FL_REJECT(error, "the model option '%s' must be a number, true or false", name);
        options[(*count)++] = (fl_model_option){name, json_is_true(value) ? 1 : json_number_value(value)};
    }
    return FL_OK;
}

static fl_description_data data_of(const fl_data_shape *shape) {
    const fl_table *table = shape->table;
    if (table)
        return (fl_description_data){.kind = FL_SAMPLE_TABLE,
                                     .shape = {table->features, 1, 1},
                                     .id_columns = table->id_columns,
                                     .items = table->items,
                                     .classes = shape->classes,
                                     .regression = fl_table_regresses(table)};
    return (fl_description_data){.kind = shape->kind == FL_SAMPLE_TEXT ? FL_SAMPLE_SESSION : shape->kind,
                                 .shape = {shape->channels, shape->height, shape->width},
                                 .classes = shape->classes};
}

fl_status fl_card_build(const json_t *card, fl_graph **graph, fl_data_shape *shape, fl_error *error) {
    size_t blamed = 0;
    return fl_card_build_blaming(card, graph, shape, &blamed, error);
}

fl_status fl_card_build_blaming(const json_t *card, fl_graph **graph, fl_data_shape *shape, size_t *blamed,
                                fl_error *error) {
    *blamed = SIZE_MAX;
    *graph = NULL;
    *shape = (fl_data_shape){0};
    const char *name = json_string_value(json_object_get(card, "name"));
    if (!name)
        return FL_REJECT(error, "the model card has no name");
    FL_TRY(read_shape(card, name, shape, error));
    const fl_description_data data = data_of(shape);
    const json_t *layers = json_object_get(card, "layers");
    if (layers)
        return fl_layers_build(layers, &data, graph, blamed, error);
    fl_model_option options[MAX_OPTIONS];
    fl_model_spec spec = {name, shape->channels, shape->height, shape->width, shape->classes, options, 0};
    FL_TRY(read_options(json_object_get(card, "options"), options, &spec.option_count, error));
    return fl_model_build_for(&spec, &data, graph, error);
}
