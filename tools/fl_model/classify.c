/* fl_model for models that classify images. */
#include "commands.h"
#include "picture.h"

#include "nn/graph.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static void print_input(const fl_saved_model *model) {
    const fl_data_shape *shape = &model->shape;
    char sizes[FL_SHAPE_TEXT];
    fl_shape_format(sizes, 3, (int64_t[]){shape->channels, shape->height, shape->width});
    printf("%-14s %s\n%-14s %" PRId64 "\n", "Input", sizes, "Classes", shape->classes);
}

static void print_scores(const fl_totals *totals) {
    double samples = (double)totals->samples;
    printf("accuracy %.4f (%" PRId64 " of %" PRId64 "), loss %.4f\n", (double)totals->correct / samples,
           totals->correct, totals->samples, totals->loss / samples);
}

json_t *fl_describe_class(const fl_saved_model *model, const char *path, const float *logits) {
    size_t classes = (size_t)model->shape.classes;
    const float both[] = {0, logits[0]}; /* one logit is the second class's, over the first's */
    if (classes == 2 && fl_shape_size(fl_graph_output(model->graph)->shape) == 1)
        logits = both;
    size_t best = 0;
    for (size_t i = 1; i < classes; i++)
        best = logits[i] > logits[best] ? i : best;
    double sum = 0;
    for (size_t i = 0; i < classes; i++)
        sum += exp((double)logits[i] - logits[best]);
    json_t *probabilities = json_array();
    for (size_t i = 0; i < classes; i++) {
        if (json_array_append_new(probabilities,
                                  fl_json_number(exp((double)logits[i] - logits[best]) / sum)) != 0) {
            json_decref(probabilities);
            return NULL;
        }
    }
    return json_pack("{s:o, s:O, s:I, s:o, s:o}", "input", fl_json_text(path), "label",
                     json_array_get(json_object_get(model->card, "labels"), best), "class", (json_int_t)best,
                     "probability", fl_json_number(1 / sum), "probabilities", probabilities);
}

static fl_status classify(const fl_saved_model *model, const fl_model_settings *settings, const char *path,
                          float *input, float *logits, fl_error *error) {
    FL_TRY(fl_picture_read(path, &model->shape, settings->as_is, input, error));
    FL_TRY(fl_network_predict(model->network, &(fl_batch){.size = 1, .inputs = input}, logits, error));
    json_t *result = fl_describe_class(model, path, logits);
    if (settings->json || !result)
        return fl_json_print(result, error);
    char label[256];
    fl_format(label, sizeof label, "%s", json_string_value(json_object_get(result, "label")));
    fl_make_printable(label);
    printf("%s\t%s\t%.4f\n", path, label, json_number_value(json_object_get(result, "probability")));
    json_decref(result);
    return FL_OK;
}

static fl_status predict(fl_saved_model *model, const fl_model_settings *settings, fl_words inputs,
                         fl_error *error) {
    FL_TRY(fl_saved_model_start(model, settings, 1, error));
    const fl_data_shape *shape = &model->shape;
    float *input = calloc((size_t)(shape->channels * shape->height * shape->width), sizeof *input);
    float *logits = calloc((size_t)shape->classes, sizeof *logits);
    fl_status status = input && logits ? FL_OK : FL_NO_MEMORY(error);
    for (size_t i = 0; status == FL_OK && i < inputs.count; i++)
        status = classify(model, settings, inputs.items[i], input, logits, error);
    free(input);
    free(logits);
    return status;
}

const fl_presenter fl_classifier = {.print_input = print_input,
                                    .batch = FL_EVAL_BATCH,
                                    .evaluate = fl_eval_by_totals,
                                    .print_scores = print_scores,
                                    .predict = predict};
