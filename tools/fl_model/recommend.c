/* fl_model for models that predict a session's next click. */
#include "commands.h"

#include "base/log.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static void print_input(const fl_saved_model *model) {
    printf("%-14s click sessions\n%-14s %" PRId64 "\n", "Input", "Items", model->shape.classes);
}

static void print_scores(const fl_totals *totals) {
    double targets = (double)totals->samples;
    printf("recall_at_20 %.4f (%" PRId64 " of %" PRId64 "), mrr_at_20 %.4f",
           (double)totals->correct / targets, totals->correct, totals->samples,
           totals->reciprocal_ranks / targets);
    if (totals->unknown < totals->samples)
        printf(", loss %.4f", totals->loss / (double)(totals->samples - totals->unknown));
    putchar('\n');
}

static json_t *describe_data(const fl_click_counts *counts) {
    fl_log("%s", fl_click_counts_summarise(counts).text);
    return json_pack("{s:I, s:I, s:I}", "sessions", (json_int_t)counts->sessions, "one_click_sessions",
                     (json_int_t)counts->one_click_sessions, "unknown_targets",
                     (json_int_t)counts->unknown_targets);
}

typedef struct {
    int32_t *clicks;
    float *logits;   /* one for each item */
    uint32_t *order; /* the items, best first */
    json_t *unknown; /* the ids that the model lacks */
} query;

static fl_status number_clicks(const fl_saved_model *model, fl_words ids, query *self, fl_error *error) {
    for (size_t i = 0; i < ids.count; i++) {
        self->clicks[i] = fl_vocabulary_find(model->shape.vocabulary, ids.items[i]);
        if (self->clicks[i] < 0 && json_array_append_new(self->unknown, fl_json_text(ids.items[i])) != 0)
            return FL_NO_MEMORY(error);
    }
    if (json_array_size(self->unknown) == ids.count)
        return FL_REJECT(
            error,
            "the item '%s' is not in the vocabulary of %s%s; give the ids as the click log has them, "
            "such as %s",
            ids.items[0], model->path, ids.count > 1 ? ", nor is any other" : "",
            fl_vocabulary_id(model->shape.vocabulary, 0));
    for (size_t i = 0; i < json_array_size(self->unknown); i++)
        fl_log("warning: the item '%s' is not in the model's vocabulary, so it counts as a click on nothing",
               json_string_value(json_array_get(self->unknown, i)));
    return FL_OK;
}

static int by_score(const void *first, const void *second, void *logits) {
    uint32_t a = *(const uint32_t *)first;
    uint32_t b = *(const uint32_t *)second;
    float scores[] = {((const float *)logits)[a], ((const float *)logits)[b]};
    return scores[0] != scores[1] ? (scores[0] > scores[1] ? -1 : 1) : (a > b) - (a < b);
}

static fl_status print_best(const fl_saved_model *model, const fl_model_settings *settings, const query *self,
                            fl_error *error) {
    size_t classes = (size_t)model->shape.classes;
    double best = self->logits[self->order[0]];
    double sum = 0;
    for (size_t i = 0; i < classes; i++)
        sum += exp(self->logits[i] - best);
    json_t *items = json_array();
    int failed = 0;
    for (size_t rank = 0; rank < FL_MIN(classes, (size_t)settings->top); rank++) {
        const char *id = fl_vocabulary_id(model->shape.vocabulary, self->order[rank]);
        double probability = exp(self->logits[self->order[rank]] - best) / sum;
        if (settings->json)
            failed |=
                json_array_append_new(items, json_pack("{s:s, s:f}", "item", id, "probability", probability));
        else
            printf("%s\t%.4f\n", id, probability);
    }
    fl_status status = failed ? FL_NO_MEMORY(error) : FL_OK;
    if (status == FL_OK && settings->json)
        status = fl_json_print(json_pack("{s:O, s:O}", "items", items, "unknown", self->unknown), error);
    json_decref(items);
    return status;
}

static fl_status answer(fl_saved_model *model, const fl_model_settings *settings, fl_words ids, query *self,
                        fl_error *error) {
    FL_TRY(number_clicks(model, ids, self, error));
    int32_t length = (int32_t)FL_MIN(ids.count, FL_MAX_SESSION_CLICKS);
    if ((size_t)length < ids.count)
        fl_log("warning: only the last %d clicks count", FL_MAX_SESSION_CLICKS);
    FL_TRY(fl_saved_model_start(model, settings, 1, error));
    fl_batch batch = {.size = 1, .lengths = &length, .items = self->clicks + ids.count - length};
    FL_TRY(fl_network_predict(model->network, &batch, self->logits, error));
    for (uint32_t item = 0; item < model->shape.classes; item++) {
        if (!isfinite(self->logits[item]))
            return FL_REJECT(error, "%s gives scores that are not finite; use an earlier model", model->path);
        self->order[item] = item;
    }
    qsort_r(self->order, (size_t)model->shape.classes, sizeof *self->order, by_score, self->logits);
    return print_best(model, settings, self, error);
}

static fl_status predict(fl_saved_model *model, const fl_model_settings *settings, fl_words ids,
                         fl_error *error) {
    size_t classes = (size_t)model->shape.classes;
    query self = {calloc(ids.count, sizeof *self.clicks), calloc(classes, sizeof *self.logits),
                  calloc(classes, sizeof *self.order), json_array()};
    fl_status status = self.clicks && self.logits && self.order && self.unknown
                           ? answer(model, settings, ids, &self, error)
                           : FL_NO_MEMORY(error);
    free(self.clicks);
    free(self.logits);
    free(self.order);
    json_decref(self.unknown);
    return status;
}

const fl_presenter fl_recommender = {.print_input = print_input,
                                     .batch = FL_EVAL_BATCH,
                                     .evaluate = fl_eval_by_totals,
                                     .print_scores = print_scores,
                                     .describe_data = describe_data,
                                     .predict = predict};
