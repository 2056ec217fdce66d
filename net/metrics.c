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

static fl_metrics *copy(Fl__Metric *const *listed, size_t count, const uint32_t *histogram,
                        size_t histogram_size) {
    const size_t bytes = histogram_size * sizeof *histogram;
    fl_metrics *metrics = calloc(1, sizeof *metrics + bytes);
    if (!metrics)
        return NULL;
    for (size_t i = 0; i < count; i++)
        fl_metrics_add(metrics, listed[i]->name, listed[i]->sum, listed[i]->count);
    if (bytes > 0) {
        metrics->histogram = memcpy(metrics + 1, histogram, bytes);
        metrics->histogram_size = histogram_size;
    }
    return metrics;
}

fl_metrics *fl_metrics_of_report(const Fl__TrainerReport *report) {
    return copy(report->metrics, report->n_metrics, report->histogram, report->n_histogram);
}

fl_metrics *fl_validation_of_report(const Fl__TrainerReport *report) {
    return copy(report->validation, report->n_validation, report->validation_histogram,
                report->n_validation_histogram);
}

Fl__Metric **fl_metrics_list(const fl_metrics *metrics, fl_metric_list *list) {
    for (size_t i = 0; i < metrics->count; i++) {
        Fl__Metric *entry = list->listed[i] = &list->entries[i];
        fl__metric__init(entry);
        entry->name = (char *)metrics->items[i].name;
        entry->sum = metrics->items[i].sum;
        entry->count = metrics->items[i].count;
    }
    return list->listed;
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
