/* Prometheus's text format, version 0.0.4. */
#ifndef FL_NET_PROMETHEUS_H
#define FL_NET_PROMETHEUS_H

#include "base/text.h"

#define FL_PROMETHEUS_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* The value may be anyone's text. */
typedef struct {
    const char *name, *value;
} fl_label;

/* Starts a family, whose samples must follow. It is a counter if its name ends in _total, or else a gauge. */
void fl_prometheus_family(fl_text *text, const char *name, const char *help);
void fl_prometheus_sample(fl_text *text, const char *name, const fl_label *labels, size_t count,
                          double value);

/* A family of one sample, without labels. */
void fl_prometheus_single(fl_text *text, const char *name, const char *help, double value);

/* The process_* families that Prometheus's own clients give. */
void fl_prometheus_process(fl_text *text);

#endif
