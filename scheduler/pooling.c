/* Trainers' figures are pooled in id order, so that they too are the same in every run. */
#include "base/figure.h"
#include "scheduler/state.h"
#include "scoring/histogram.h"
#include "scoring/precision.h"
#include "scoring/roc.h"

#include <math.h>
#include <string.h>

typedef struct {
    const json_t *labels;
    bool validation;
    fl_metrics sums;
    fl_ranking ranking; /* started by the first histogram */
    bool of_rows;       /* then the histograms go here instead */
    fl_roc roc;
} pool;

static fl_status add_histogram(pool *self, fl_seat *seat, const fl_metrics *metrics, fl_error *error) {
    if (!self->of_rows && !self->ranking.objects)
        FL_TRY(fl_ranking_start(&self->ranking, json_array_size(self->labels), error));
    fl_histogram histogram = {metrics->histogram, metrics->histogram_size};
    fl_status status = self->of_rows ? fl_roc_pool(&self->roc, histogram, error)
                                     : fl_histogram_pool(&self->ranking, histogram, error);
    if (status == FL_INVALID)
        seat->flaw = "its score histogram is malformed";
    return status == FL_INVALID ? FL_OK : status;
}

static fl_status add_seats(fl_scheduler *scheduler, pool *self, fl_pooled *pooled, fl_error *error) {
    for (fl_seat *seat = scheduler->seats; seat < scheduler->seats + scheduler->seat_count; seat++) {
        const fl_metrics *metrics = self->validation ? seat->validation : seat->metrics;
        seat->flaw = NULL;
        if (seat->state != FL_DONE || !metrics)
            continue;
        if (!fl_metrics_are_finite(metrics)) {
            seat->flaw = "its figures are not finite";
            pooled->unfit++;
        } else if (metrics->histogram_size > 0) {
            FL_TRY(add_histogram(self, seat, metrics, error));
        }
        for (const fl_metric *one = metrics->items; !seat->flaw && one < metrics->items + metrics->count;
             one++)
            fl_metrics_add(&self->sums, one->name, one->sum, one->count);
    }
    return FL_OK;
}

/* The precision or the ROC curve of all sites together replaces the mean of their own. */
static fl_status write_figures(pool *self, fl_pooled *pooled, fl_error *error) {
    for (const fl_metric *one = self->sums.items; one < self->sums.items + self->sums.count; one++) {
        json_object_set_new(pooled->figures, fl_figure_name(one->name),
                            fl_json_number(fl_figure_value(one->name, one->sum, one->count)));
        pooled->samples = one->count;
    }
    double area = fl_roc_area(&self->roc);
    if (!isnan(area)) {
        json_object_set_new(pooled->figures, "auc", json_real(area));
        pooled->samples = self->roc.samples;
    }
    if (self->ranking.pictures == 0)
        return FL_OK;
    fl_precision precision;
    FL_TRY(fl_ranking_report(&self->ranking, self->labels, &precision, &pooled->by_class, error));
    if (!isnan(precision.map)) {
        json_object_set_new(pooled->figures, "map_50", json_real(precision.map_50));
        json_object_set_new(pooled->figures, "map", json_real(precision.map));
        pooled->samples = (double)self->ranking.pictures;
    }
    return FL_OK;
}

static fl_pooled pool_seats(fl_scheduler *scheduler, bool validation) {
    const json_t *card = scheduler->settings.job->card;
    const char *input = json_string_value(json_object_get(card, "input"));
    pool self = {.labels = json_object_get(card, "labels"),
                 .validation = validation,
                 .of_rows = input && strcmp(input, "table") == 0};
    fl_pooled pooled = {.figures = json_object()};
    fl_error error;
    if (add_seats(scheduler, &self, &pooled, &error) != FL_OK ||
        write_figures(&self, &pooled, &error) != FL_OK)
        fl_end(&scheduler->machine, FL_FAILED, "%s", error.message);
    fl_ranking_free(&self.ranking);
    fl_roc_free(&self.roc);
    return pooled;
}

fl_pooled fl_pool_figures(fl_scheduler *scheduler) {
    return pool_seats(scheduler, false);
}

fl_pooled fl_pool_validation(fl_scheduler *scheduler) {
    return pool_seats(scheduler, true);
}
