/* Named sums, such as a loss and the number of samples it is over. Trainers report sums, so that the
 * scheduler can pool them exactly. */
#ifndef FL_NET_METRICS_H
#define FL_NET_METRICS_H

#include "net/wire.h"

typedef struct {
    char name[48];
    double sum, count;
} fl_metric;

/* Empty when zeroed. */
typedef struct {
    size_t count;
    fl_metric items[FL_MAX_METRICS];
    uint32_t *histogram; /* owned; for figures that are no sums, such as average precision */
    size_t histogram_size;
} fl_metrics;

void fl_metrics_clear(fl_metrics *metrics);

/* A copy of what a report holds. It is one block, for `free` and not for fl_metrics_clear. NULL if out of
 * memory. */
fl_metrics *fl_metrics_of_report(const Fl__TrainerReport *report);
fl_metrics *fl_validation_of_report(const Fl__TrainerReport *report);

typedef struct {
    Fl__Metric entries[FL_MAX_METRICS], *listed[FL_MAX_METRICS];
} fl_metric_list;

/* As a report holds them. The result borrows both arguments. */
Fl__Metric **fl_metrics_list(const fl_metrics *metrics, fl_metric_list *list);

/* Adds to the metric of that name. Names past the limit are ignored, and so is a count that is not positive.
 */
void fl_metrics_add(fl_metrics *metrics, const char *name, double sum, double count);

bool fl_metrics_are_finite(const fl_metrics *metrics);

#endif
