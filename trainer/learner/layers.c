#include "trainer/learner/layers.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_DEPTH = 8, MAX_VALUES = 64 * FL_MAX_ENTRIES };
#define MAX_PARAMETERS ((int64_t)1 << 32)

/* Adds the tree's values to `count`. False if it is past a limit. */
static bool count_values(json_t *json, int depth, size_t *count) {
    bool fits = ++*count <= MAX_VALUES && depth <= MAX_DEPTH;
    for (size_t i = 0; fits && i < json_array_size(json); i++)
        fits = count_values(json_array_get(json, i), depth + 1, count);
    for (void *at = json_object_iter(json); fits && at; at = json_object_iter_next(json, at))
        fits = count_values(json_object_iter_value(at), depth + 1, count);
    return fits;
}

/* Takes room for the items from `*spare`. */
static fl_value convert(json_t *json, const char *key, fl_value **spare) {
    fl_value *items = *spare;
    const fl_value value = {.kind = json_is_number(json)    ? FL_VALUE_NUMBER
                                    : json_is_boolean(json) ? FL_VALUE_FLAG
                                    : json_is_string(json)  ? FL_VALUE_TEXT
                                    : json_is_array(json)   ? FL_VALUE_LIST
                                    : json_is_object(json)  ? FL_VALUE_MAPPING
                                                            : FL_VALUE_NULL,
                            .key = key,
                            .number = json_is_true(json) ? 1 : json_number_value(json),
                            .text = json_string_value(json),
                            .items = items,
                            .count = json_array_size(json) + json_object_size(json)};
    *spare += value.count;
    for (size_t i = 0; i < json_array_size(json); i++)
        items[i] = convert(json_array_get(json, i), NULL, spare);
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at))
        *items++ = convert(json_object_iter_value(at), json_object_iter_key(at), spare);
    return value;
}

/* The tree is one block, which the caller frees, and it borrows the JSON's text. */
static fl_status make_tree(const json_t *layers, fl_value **tree, size_t *blamed, fl_error *error) {
    size_t count = 0;
    *blamed = SIZE_MAX;
    if (!count_values((json_t *)layers, 0, &count))
        return FL_REJECT(error, "the layers pass the limit of %d values, nested %d deep", MAX_VALUES,
                         MAX_DEPTH);
    *tree = calloc(count, sizeof **tree);
    if (!*tree)
        return FL_NO_MEMORY(error);
    fl_value *spare = *tree + 1;
    **tree = convert((json_t *)layers, NULL, &spare);
    return FL_OK;
}

fl_status fl_layers_survey(const json_t *layers, fl_description_input *input, size_t *blamed,
                           fl_error *error) {
    fl_value *tree = NULL;
    FL_TRY(make_tree(layers, &tree, blamed, error));
    const fl_status status = fl_description_survey(tree, input, blamed, error);
    free(tree);
    return status;
}

fl_status fl_layers_build(const json_t *layers, const fl_description_data *data, fl_graph **graph,
                          size_t *blamed, fl_error *error) {
    fl_value *tree = NULL;
    *graph = NULL;
    FL_TRY(make_tree(layers, &tree, blamed, error));
    const fl_status status = fl_description_build(tree, data, graph, blamed, error);
    free(tree);
    FL_TRY(status);
    const int64_t parameters = (*graph)->layout.size;
    if (parameters <= MAX_PARAMETERS)
        return FL_OK;
    fl_graph_free(*graph);
    *graph = NULL;
    return FL_REJECT(error, "the layers have %" PRId64 " parameters, and the limit is %" PRId64, parameters,
                     MAX_PARAMETERS);
}
