#include "net/metrics.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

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
