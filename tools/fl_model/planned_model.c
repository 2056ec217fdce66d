/* The model that a recipe would train. */
#include "commands.h"

#include "tools/fl_jobgen/plan.h"
#include "trainer/learner/card.h"

#include <string.h>
#include <strings.h>

bool fl_names_recipe(const char *path) {
    static const char *const endings[] = {".yaml", ".yml", ".json", ".dlmdl"};
    const char *ending = strrchr(fl_path_name(path), '.');
    for (size_t i = 0; ending && i < FL_COUNT(endings); i++)
        if (strcasecmp(ending, endings[i]) == 0)
            return true;
    return !ending && !strchr(path, '/') && (!fl_exists(path) || fl_is_folder(path));
}

static bool data_is_here(const fl_recipe *recipe) {
    const char *pattern = json_string_value(json_object_get(recipe->values, "data.path"));
    fl_path path;
    fl_error ignored;
    return pattern && fl_recipe_expand_id(&path, pattern, 0, &ignored) == FL_OK && fl_exists(path.text);
}

/* With the data at hand the job is planned as fl_sim plans it, and otherwise as fl_jobgen does. */
fl_status fl_saved_model_plan(fl_saved_model *model, const char *recipe, fl_words assignments,
                              fl_layout *layout, fl_error *error) {
    *model = (fl_saved_model){.path = recipe};
    fl_job job;
    fl_status status = fl_job_read(&job, recipe, assignments, error);
    job.only_shapes = true;
    if (status == FL_OK)
        status = fl_job_plan(&job, data_is_here(&job.recipe), NULL, error);
    if (status == FL_OK)
        status = fl_layout_copy(layout, &job.layout, error);
    if (status == FL_OK && !fl_recipe_is_external(&job.recipe)) {
        model->card = json_incref(job.card);
        status = fl_card_build(model->card, &model->graph, &model->shape, error);
    }
    fl_job_free(&job);
    return status;
}
