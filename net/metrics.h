/* Named sums, such as a loss and the number of samples it is over. Trainers report sums, so that the
 * scheduler can pool them exactly. */
#ifndef FL_NET_METRICS_H
#define FL_NET_METRICS_H

#include "net/wire.h"

typedef struct {
    char name[48];
    double sum, count;
} fl_metric;

typedef struct {
    size_t count;
    fl_metric items[FL_MAX_METRICS];
} fl_metrics;

/* Adds to the metric of that name. Names past the limit are ignored, and so is a count that is not positive.
 */
void fl_metrics_add(fl_metrics *metrics, const char *name, double sum, double count);

bool fl_metrics_are_finite(const fl_metrics *metrics);

#endif
