#include "net/metrics.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void fl_metrics_clear(fl_metrics *metrics) {
    free(metrics->histogram);
    metrics->histogram = NULL;
    metrics->count = metrics->histogram_size = 0;
}

fl_metrics *fl_metrics_of_report(const Fl__TrainerReport *report) {
    const size_t bytes = report->n_histogram * sizeof *report->histogram;
    fl_metrics *metrics = calloc(1, sizeof *metrics + bytes);
    if (!metrics)
        return NULL;
    for (size_t i = 0; i < report->n_metrics; i++)
        fl_metrics_add(metrics, report->metrics[i]->name, report->metrics[i]->sum, report->metrics[i]->count);
    if (bytes > 0) {
        metrics->histogram = memcpy(metrics + 1, report->histogram, bytes);
        metrics->histogram_size = report->n_histogram;
    }
    return metrics;
}

void fl_metrics_add(fl_metrics *metrics, const char *name, double sum, double count) {
    fl_metric added = {0};
    if (!(count > 0) || !isfinite(count) || !fl_format(added.name, sizeof added.name, "%s", name))
        return;
    size_t i = 0;
    while (i < metrics->count && strcmp(metrics->items[i].name, name) != 0)
        i++;
    if (i == FL_MAX_METRICS)
        return;
    if (i == metrics->count)
        metrics->items[metrics->count++] = added;
    metrics->items[i].sum += sum;
    metrics->items[i].count += count;
}

bool fl_metrics_are_finite(const fl_metrics *metrics) {
    for (size_t i = 0; i < metrics->count; i++)
        if (!isfinite(metrics->items[i].sum))
            return false;
    return true;
}
