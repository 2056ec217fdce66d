#include "tools/fl_jobgen/model_kind.h"

#include "trainer/learner/layers.h"

fl_status fl_recipe_model_kind(const fl_recipe *recipe, const fl_data_format *format, fl_sample_kind *kind,
                               fl_error *error) {
    static const fl_sample_kind kinds[] = {[FL_TAKES_IMAGES] = FL_SAMPLE_IMAGE,
                                           [FL_TAKES_TABLE] = FL_SAMPLE_TABLE,
                                           [FL_TAKES_SESSIONS] = FL_SAMPLE_SESSION,
                                           [FL_TAKES_TEXT] = FL_SAMPLE_TEXT};
    if (!recipe->model.layers)
        return fl_model_sample_kind(recipe->model.name, kind, error) == FL_OK
                   ? FL_OK
                   : fl_recipe_blame(recipe, "model.name", error);
    fl_description_input input;
    size_t blamed = 0;
    const fl_status status = fl_layers_survey(recipe->model.layers, &input, &blamed, error);
    if (status != FL_OK)
        return status == FL_INVALID ? fl_recipe_blame_layer(recipe, blamed, error) : status;
    *kind = format && !input.stated ? format->kind : kinds[input.takes];
    if (*kind != FL_SAMPLE_SCENE)
        return FL_OK;
    fl_error_set(error, "a detector cannot be described by its layers; name one, such as faster_rcnn_tiny");
    return fl_recipe_blame(recipe, "model.layers", error);
}
