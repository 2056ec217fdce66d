#include "ranking.h"

#include "datasets/words.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    float *logits;   /* one for each of the vocabulary */
    uint32_t *order; /* best first */
} ranking;

static int by_score(const void *first, const void *second, void *logits) {
    uint32_t a = *(const uint32_t *)first;
    uint32_t b = *(const uint32_t *)second;
    float scores[] = {((const float *)logits)[a], ((const float *)logits)[b]};
    return scores[0] != scores[1] ? (scores[0] > scores[1] ? -1 : 1) : (a > b) - (a < b);
}

static fl_status rank(fl_saved_model *model, const fl_model_settings *settings, const fl_next_query *query,
                      const ranking *self, fl_error *error) {
    int32_t length = (int32_t)FL_MIN(query->length, query->most);
    FL_TRY(fl_saved_model_start(model, settings, 1, error));
    fl_batch batch = {.size = 1, .lengths = &length, .items = query->sequence + query->length - length};
    FL_TRY(fl_network_predict(model->network, &batch, self->logits, error));
    for (uint32_t item = 0; item < model->shape.classes; item++) {
        if (!isfinite(self->logits[item]))
            return FL_REJECT(error, "%s gives scores that are not finite; use an earlier model", model->path);
        self->order[item] = item;
    }
    qsort_r(self->order, (size_t)model->shape.classes, sizeof *self->order, by_score, self->logits);
    return FL_OK;
}

static fl_status print_best(const fl_saved_model *model, const fl_model_settings *settings,
                            const fl_next_query *query, const ranking *self, fl_error *error) {
    size_t classes = (size_t)model->shape.classes;
    double best = self->logits[self->order[0]];
    double sum = 0;
    for (size_t i = 0; i < classes; i++)
        sum += exp(self->logits[i] - best);
    json_t *list = json_array();
    int failed = 0;
    for (size_t place = 0, shown = 0; place < classes && shown < (size_t)settings->top; place++) {
        const char *name = fl_vocabulary_id(model->shape.vocabulary, self->order[place]);
        double probability = exp(self->logits[self->order[place]] - best) / sum;
        if (model->shape.kind == FL_SAMPLE_TEXT && fl_word_is_unused(name))
            continue;
        shown++;
        if (settings->json)
            failed |= json_array_append_new(
                list, json_pack("{s:s, s:f}", query->entry_key, name, "probability", probability));
        else
            printf("%s\t%.4f\n", name, probability);
    }
    fl_status status = failed ? FL_NO_MEMORY(error) : FL_OK;
    if (status == FL_OK && settings->json)
        status =
            fl_json_print(json_pack("{s:O, s:O}", query->list_key, list, "unknown", query->unknown), error);
    json_decref(list);
    return status;
}

fl_status fl_print_next(fl_saved_model *model, const fl_model_settings *settings, const fl_next_query *query,
                        fl_error *error) {
    size_t classes = (size_t)model->shape.classes;
    ranking self = {calloc(classes, sizeof *self.logits), calloc(classes, sizeof *self.order)};
    fl_status status =
        self.logits && self.order ? rank(model, settings, query, &self, error) : FL_NO_MEMORY(error);
    if (status == FL_OK)
        status = print_best(model, settings, query, &self, error);
    free(self.logits);
    free(self.order);
    return status;
}
