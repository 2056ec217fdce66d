/* fl_model for models that predict a session's next click. */
#include "ranking.h"

#include "base/log.h"

#include <inttypes.h>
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

static fl_status predict(fl_saved_model *model, const fl_model_settings *settings, fl_words ids,
                         fl_error *error) {
    query self = {calloc(ids.count, sizeof *self.clicks), json_array()};
    fl_status status =
        self.clicks && self.unknown ? number_clicks(model, ids, &self, error) : FL_NO_MEMORY(error);
    if (status == FL_OK && ids.count > FL_MAX_SESSION_CLICKS)
        fl_log("warning: only the last %d clicks count", FL_MAX_SESSION_CLICKS);
    fl_next_query next = {self.clicks, ids.count, FL_MAX_SESSION_CLICKS, self.unknown, "items", "item"};
    if (status == FL_OK)
        status = fl_print_next(model, settings, &next, error);
    free(self.clicks);
    json_decref(self.unknown);
    return status;
}

const fl_presenter fl_recommender = {.print_input = print_input,
                                     .batch = FL_EVAL_BATCH,
                                     .evaluate = fl_eval_by_totals,
                                     .print_scores = print_scores,
                                     .describe_data = describe_data,
                                     .predict = predict};
