/* fl_model eval for detectors. */
#include "commands.h"

#include "base/file.h"
#include "base/log.h"
#include "scoring/precision.h"
#include "trainer/learner/survey.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    fl_text text;
    int64_t pictures;
} listing;

/* Appends a picture's findings in COCO's results format. Data that has no ids numbers its pictures from 1, in
 * the order that they are scored, and its classes likewise. */
static fl_status list_findings(void *context, const fl_dataset *dataset, size_t index,
                               const fl_findings *findings, fl_error *error) {
    listing *results = context;
    const fl_scene_sample sample = fl_dataset_scene(dataset, index);
    results->pictures++;
    for (const fl_detection *one = findings->items; one < findings->items + findings->count; one++) {
        const int64_t category = fl_dataset_category_id(dataset, one->label);
        const fl_box box = one->box;
        json_t *result = json_pack("{s:I, s:o, s:I, s:s, s:[f, f, f, f], s:f}", "image_id",
                                   (json_int_t)(sample.id >= 0 ? sample.id : results->pictures), "file_name",
                                   fl_json_text(fl_path_name(sample.path)), "category_id",
                                   (json_int_t)(sample.id >= 0 ? category : one->label + 1), "label",
                                   fl_vocabulary_id(fl_dataset_shape(dataset).vocabulary, (size_t)one->label),
                                   "bbox", (double)box.left, (double)box.top, (double)box.right - box.left,
                                   (double)box.bottom - box.top, "score", (double)one->score);
        if (!result)
            return FL_NO_MEMORY(error);
        fl_text_printf(&results->text, "%s\n", results->text.size > 1 ? "," : "");
        fl_json_format(&results->text, result);
        json_decref(result);
    }
    return FL_OK;
}

static fl_status rank(const fl_saved_model *model, const fl_model_settings *settings,
                      const fl_dataset *splits[2], fl_ranking *ranking, fl_error *error) {
    listing results = {0};
    fl_text_add(&results.text, "[", 1);
    fl_survey survey = {
        .network = model->network, .visit = settings->detections ? list_findings : NULL, .context = &results};
    fl_scene_loader_settings loading = {.framing = fl_graph_framing(model->graph), .ahead = 2};
    fl_status status = fl_scene_loader_new(&loading, &survey.loader, error);
    for (size_t i = 0; status == FL_OK && i < 2; i++)
        if (splits[i])
            status = fl_survey_run(&survey, fl_samples_all(splits[i]), ranking, error);
    fl_scene_loader_free(survey.loader);
    fl_text_add(&results.text, "\n]\n", 3);
    if (status == FL_OK && settings->detections)
        status = results.text.failed
                     ? FL_NO_MEMORY(error)
                     : fl_file_write(settings->detections, results.text.data, results.text.size, error);
    fl_text_free(&results.text);
    return status;
}

static void print_table(fl_precision overall, uint64_t pictures, json_t *by_class) {
    printf("map_50 %.4f, map %.4f (%" PRIu64 " pictures)\n  map_50     map  objects  class\n", overall.map_50,
           overall.map, pictures);
    const char *name = NULL;
    json_t *own = NULL;
    json_object_foreach(by_class, name, own) {
        char label[256];
        fl_format(label, sizeof label, "%s", name);
        fl_make_printable(label);
        printf("  %.4f  %.4f  %7" JSON_INTEGER_FORMAT "  %s\n",
               json_number_value(json_object_get(own, "map_50")),
               json_number_value(json_object_get(own, "map")),
               json_integer_value(json_object_get(own, "objects")), label);
    }
}

static fl_status report(const fl_saved_model *model, const fl_model_settings *settings, fl_ranking *ranking,
                        const fl_scene_counts *counts, fl_error *error) {
    fl_precision overall = {NAN, NAN};
    json_t *by_class = NULL;
    fl_status status =
        fl_ranking_report(ranking, json_object_get(model->card, "labels"), &overall, &by_class, error);
    if (status == FL_OK && isnan(overall.map))
        status = FL_REJECT(error, "%s has no object to find in --split %s; choose another split or path",
                           settings->data, settings->split);
    if (status == FL_OK && settings->json)
        status = fl_json_print(json_pack("{s:f, s:f, s:I, s:O, s:o}", "map_50", overall.map_50, "map",
                                         overall.map, "samples", (json_int_t)ranking->pictures, "by_class",
                                         by_class, "data", fl_scene_counts_to_json(counts)),
                               error);
    else if (status == FL_OK)
        print_table(overall, ranking->pictures, by_class);
    json_decref(by_class);
    return status;
}

fl_status fl_eval_detector(const fl_saved_model *model, const fl_model_settings *settings,
                           const fl_dataset *splits[2], fl_error *error) {
    fl_scene_counts counts = {0};
    for (size_t i = 0; i < 2; i++) {
        const fl_scene_counts more = splits[i] ? fl_dataset_scene_counts(splits[i]) : (fl_scene_counts){0};
        fl_scene_counts_add(&counts, &more);
    }
    fl_log("%s", fl_scene_counts_summarise(&counts).text);
    fl_ranking ranking;
    fl_status status = fl_ranking_start(&ranking, (size_t)model->shape.classes, error);
    if (status == FL_OK)
        status = rank(model, settings, splits, &ranking, error);
    if (status == FL_OK)
        status = report(model, settings, &ranking, &counts, error);
    fl_ranking_free(&ranking);
    return status;
}
