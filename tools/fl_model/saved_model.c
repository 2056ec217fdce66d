#include "commands.h"

#include "base/log.h"
#include "nn/device.h"
#include "trainer/learner/card.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MODEL_FORMAT = 1 };

fl_status fl_saved_model_open(fl_saved_model *model, const char *path, fl_error *error) {
    *model = (fl_saved_model){.path = path};
    FL_TRY(fl_safetensors_open(path, &model->file, error));
    const char *format = fl_safetensors_metadata(model->file, "flurry.format");
    const char *card = fl_safetensors_metadata(model->file, "flurry.model");
    if (!format && !card)
        return FL_OK;
    int64_t version = 0;
    FL_TRY(fl_format_check(path, format && fl_parse_integer(format, &version) ? version : 0, MODEL_FORMAT,
                           error));
    if (!card)
        return FL_OK;
    fl_status status = fl_json_parse(card, strlen(card), "flurry.model", &model->card, error);
    if (status == FL_OK)
        status = fl_card_build(model->card, &model->graph, &model->shape, error);
    if (status != FL_OK)
        fl_error_prefix(error, "%s", path);
    return status;
}

void fl_saved_model_close(fl_saved_model *model) {
    if (model->network)
        fl_network_free(model->network);
    if (model->graph)
        fl_graph_free(model->graph);
    if (model->file)
        fl_safetensors_close(model->file);
    json_decref(model->card);
    fl_data_shape_free(&model->shape);
}

const fl_presenter *fl_presenter_of(const fl_saved_model *model) {
    static const fl_presenter *const presenters[] = {[FL_SAMPLE_IMAGE] = &fl_classifier,
                                                     [FL_SAMPLE_SESSION] = &fl_recommender,
                                                     [FL_SAMPLE_SCENE] = &fl_detector,
                                                     [FL_SAMPLE_TEXT] = &fl_language_model,
                                                     [FL_SAMPLE_TABLE] = &fl_tabulator};
    return presenters[model->shape.kind];
}

fl_status fl_check_box_option(const fl_saved_model *model, const char *name, bool given, fl_error *error) {
    if (given && !fl_presenter_of(model)->finds_boxes)
        return FL_REJECT(error, "--%s is for detectors, and %s is not one", name, model->path);
    return FL_OK;
}

fl_status fl_saved_model_read(const fl_saved_model *model, float **weights, fl_error *error) {
    *weights = NULL;
    if (!model->graph)
        return FL_REJECT(error,
                         "%s has no flurry.model in its metadata, so its layers are unknown; use a model "
                         "that a Flurry job saved",
                         model->path);
    const fl_layout *layout = fl_graph_layout(model->graph);
    if (layout->size > fl_safetensors_layout(model->file)->size)
        return FL_REJECT(error,
                         "%s holds fewer values than its model card needs; save it again with every tensor",
                         model->path);
    *weights = malloc((size_t)layout->size * sizeof **weights);
    if (!*weights)
        return FL_NO_MEMORY(error);
    FL_TRY(fl_safetensors_read(model->file, layout, *weights, error));
    for (int64_t i = 0; i < layout->size; i++) {
        if (!isfinite((*weights)[i]))
            return FL_REJECT(error, "%s holds NaN or infinity in %s; use an earlier model", model->path,
                             fl_layout_at(layout, i)->name);
    }
    return FL_OK;
}

static fl_status make_network(fl_saved_model *model, const fl_model_settings *settings, int64_t max_batch,
                              const float *weights, fl_error *error) {
    fl_device device;
    FL_TRY(fl_device_choose(settings->device, 0, &device, error));
    if (device.sees_gpu) /* with none in sight, the CPU needs no excuse */
        fl_log("%s", device.note);
    fl_network_settings network = {.device = device.name,
                                   .deterministic = true,
                                   .threads = (int)settings->threads,
                                   .max_batch = max_batch,
                                   .max_clicks = max_batch * FL_MAX_SESSION_CLICKS};
    FL_TRY(fl_network_new(model->graph, &network, &model->network, error));
    return fl_network_set_weights(model->network, weights, error);
}

fl_status fl_saved_model_start(fl_saved_model *model, const fl_model_settings *settings, int64_t max_batch,
                               fl_error *error) {
    float *weights = NULL;
    fl_status status = fl_saved_model_read(model, &weights, error);
    if (status == FL_OK)
        status = make_network(model, settings, max_batch, weights, error);
    free(weights);
    return status;
}
