#include "tools/fl_jobgen/plan.h"

#include "datasets/text/lines.h"
#include "tools/dlmdl/beneath.h"
#include "tools/fl_jobgen/data_plan.h"
#include "tools/fl_jobgen/privacy_plan.h"
#include "trainer/learner/card.h"
#include "trainer/learner/rates.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

fl_status fl_job_read(fl_job *job, const char *source, fl_words assignments, fl_error *error) {
    *job = (fl_job){0};
    FL_TRY((fl_is_dlmdl_path(source) ? fl_recipe_open_dlmdl : fl_recipe_open)(&job->recipe, source, error));
    for (size_t i = 0; i < assignments.count; i++)
        FL_TRY(fl_recipe_set(&job->recipe, assignments.items[i], error));
    return fl_recipe_expand_file(&job->recipe, error);
}

enum { MAX_CLASS_FILE = 512 << 10 };

static fl_status split_names(const char *path, const fl_text *content, json_t *names, fl_error *error) {
    if (content->size > MAX_CLASS_FILE)
        return FL_REJECT(error, "%s is larger than the limit of %d KiB", path, MAX_CLASS_FILE >> 10);
    if (strlen(content->data) != content->size)
        return FL_REJECT(error, "%s is not UTF-8 text; save it as UTF-8", path);
    const char *at = content->data;
    while (*(at += strspn(at, " \t\r\n"))) {
        size_t length = strcspn(at, "\r\n");
        size_t kept = length;
        while (kept > 0 && isspace((unsigned char)at[kept - 1]))
            kept--;
        if (json_array_append_new(names, json_stringn(at, kept)) != 0)
            return FL_REJECT(error, "%s: name %zu is not UTF-8 text; save the file as UTF-8", path,
                             json_array_size(names) + 1);
        at += length;
    }
    return json_array_size(names) > 0 ? FL_OK : FL_REJECT(error, "%s needs a class name on each line", path);
}

/* Puts the names of a class file in the recipe, so that no site needs the file. */
static fl_status inline_classes(fl_recipe *recipe, bool simulated, fl_error *error) {
    const char *path = json_string_value(recipe->data.classes);
    if (!path)
        return FL_OK;
    fl_text content = {0};
    if (fl_text_file_read(path, MAX_CLASS_FILE + 1, &content, error) != FL_OK) {
        fl_text_free(&content);
        return fl_recipe_blame(recipe, "data.classes", error);
    }
    json_t *names = json_array();
    fl_status status = split_names(path, &content, names, error);
    fl_text_free(&content);
    if (status == FL_OK)
        status = fl_recipe_set_value(recipe, "data.classes", json_incref(names), error);
    json_decref(names);
    return status == FL_OK ? fl_recipe_resolve(recipe, simulated, error) : status;
}

static fl_status make_card(fl_job *job, const fl_data_shape *shape, fl_error *error) {
    const json_t *classes = shape->table ? NULL : job->recipe.data.classes;
    json_t *labels = json_is_array(classes) ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(classes); i++) {
        json_t *name = json_array_get(classes, i);
        json_array_append_new(labels, json_is_string(name)
                                          ? json_incref(name)
                                          : json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(name)));
    }
    fl_status status =
        fl_card_make(job->recipe.model.name, job->recipe.model.options, shape, labels, &job->card, error);
    json_decref(labels);
    FL_TRY(status);
    return job->recipe.model.layers ? fl_card_set_layers(job->card, job->recipe.model.layers, error) : FL_OK;
}

static fl_status check_multipliers(const fl_job *job, fl_error *error) {
    double *multipliers = NULL;
    fl_status status =
        fl_rate_multipliers_find(job->recipe.local.lr_multipliers, &job->layout, &multipliers, error);
    free(multipliers);
    return status == FL_INVALID ? fl_recipe_blame(&job->recipe, "local.lr_multipliers", error) : status;
}

/* The graph is built from the card, as a trainer will build it. */
static fl_status build_model(fl_job *job, const fl_data_shape *shape, fl_graph **graph, fl_error *error) {
    fl_data_shape as_read = {0};
    size_t blamed = SIZE_MAX;
    fl_status status = make_card(job, shape, error);
    if (status == FL_OK)
        status = fl_card_build_blaming(job->card, graph, &as_read, &blamed, error);
    fl_data_shape_free(&as_read);
    if (status != FL_INVALID)
        return status;
    if (job->recipe.model.layers)
        return fl_recipe_blame_layer(&job->recipe, blamed, error);
    return fl_recipe_blame(&job->recipe, strstr(error->message, "option") ? "model.options" : "model.name",
                           error);
}

/* Defaults that suit only pretrained weights give way, in the recipe itself, so that every site builds alike.
 */
static fl_status prefer_scratch_options(fl_recipe *recipe, fl_start *start, fl_error *error) {
    size_t count = 0;
    const fl_model_option *options = fl_model_scratch_options(recipe->model.name, &count);
    for (size_t i = 0; i < count; i++)
        if (!json_object_get(recipe->model.options, options[i].name) &&
            json_object_set_new(recipe->model.options, options[i].name,
                                json_integer((json_int_t)options[i].value)) != 0)
            return FL_NO_MEMORY(error);
    if (start)
        start->from_scratch = count > 0;
    return FL_OK;
}

static fl_status plan_built_in(fl_job *job, bool simulated, fl_start *start, fl_error *error) {
    if (!job->recipe.model.weights)
        FL_TRY(prefer_scratch_options(&job->recipe, start, error));
    fl_data_shape shape;
    fl_graph *graph = NULL;
    fl_status status = fl_job_plan_data(job, simulated, &shape, error);
    if (status == FL_OK)
        status = build_model(job, &shape, &graph, error);
    if (status == FL_OK)
        status = fl_job_check_privacy(job, graph, error);
    if (status == FL_OK)
        status = fl_start_built_in(job, graph, start, error);
    fl_data_shape_free(&shape);
    fl_graph_free(graph);
    return status;
}

static fl_status plan_external(fl_job *job, fl_start *start, fl_error *error) {
    if (json_object_size(job->recipe.model.options) > 0) {
        fl_error_set(error, "model.options has no effect on an external model");
        return fl_recipe_blame(&job->recipe, "model.options", error);
    }
    FL_TRY(fl_job_check_privacy(job, NULL, error));
    job->card = json_pack("{s:s}", "name", job->recipe.model.name);
    job->facts = json_object();
    return job->card && job->facts ? fl_start_external(job, start, error) : FL_NO_MEMORY(error);
}

fl_status fl_job_plan(fl_job *job, bool simulated, fl_start *start, fl_error *error) {
    FL_TRY(fl_recipe_resolve(&job->recipe, simulated, error));
    FL_TRY(inline_classes(&job->recipe, simulated, error));
    FL_TRY(fl_recipe_is_external(&job->recipe) ? plan_external(job, start, error)
                                               : plan_built_in(job, simulated, start, error));
    FL_TRY(check_multipliers(job, error));
    return fl_job_identify(job, error);
}
