/* A job's committed rounds in a fixed amount of memory. Each figure is a series of points. When the points
 * run out, neighbours are merged, so that each holds twice as many rounds. */
#ifndef FL_SCHEDULER_WATCH_CHRONICLE_H
#define FL_SCHEDULER_WATCH_CHRONICLE_H

#include "net/wire.h"
#include "scheduler/standing.h"
#include "scheduler/view.h"

enum {
    FL_CHRONICLE_POINTS = 1000,
    FL_CHRONICLE_METRICS = 48, /* later names are left out */
    FL_ROUND_FIGURES = 8,      /* of FL_GROUP_ROUND */
    FL_CHRONICLE_DROPS = 100,
    FL_CHRONICLE_RECENT = 50,
    FL_METRIC_NAME_BYTES = 48
};

/* What a figure is about. Those up to the test are the trainers' metrics, by any name. */
typedef enum {
    FL_GROUP_TRAIN,
    FL_GROUP_VALIDATION,
    FL_GROUP_TEST,
    FL_GROUP_SECONDS,
    FL_GROUP_ROUND,
    FL_GROUPS
} fl_group;

extern const char *const fl_group_names[FL_GROUPS];

typedef struct {
    fl_group group;
    const char *name;
    double value;
} fl_reading;

/* One committed round. It borrows from `line`. */
typedef struct {
    int64_t round;
    double seconds, ended_at;
    const json_t *line;
    size_t count;
    fl_reading readings[3 * (FL_MAX_METRICS + 2) + FL_ACTIVITIES + FL_ROUND_FIGURES];
} fl_round_readings;

/* Takes every finite figure from a round's line in metrics.jsonl, and from its timing. */
void fl_round_read(fl_round_readings *readings, int64_t round, const json_t *line, const fl_timing *timing);

typedef struct {
    double mean, least, most;
    uint32_t count; /* of its rounds that have the figure */
} fl_point;

typedef struct {
    int64_t round;
    double value;
} fl_mark;

typedef struct {
    fl_group group;
    char name[FL_METRIC_NAME_BYTES];
    double total;
    fl_mark last, least, most;
    fl_point points[FL_CHRONICLE_POINTS];
} fl_series;

/* One trainer, dropped for one reason in each round from `first` to `last`. */
typedef struct {
    int64_t trainer, first, last;
    bool from_test, absent; /* the second: its reason is FL_NOT_CONNECTED */
    char reason[FL_REASON_BYTES];
} fl_absence;

/* Empty when zeroed. */
typedef struct {
    int64_t rounds;
    int shift; /* a point holds 2^shift rounds */
    double ended_at;
    double recent[FL_CHRONICLE_RECENT]; /* the last rounds' seconds, by round modulo their number */
    char leading[FL_METRIC_NAME_BYTES]; /* fl_leading_figure of the last test */
    fl_standing standing;
    size_t series_count, metric_count;
    bool metrics_left_out, drops_left_out;
    fl_series *series[FL_CHRONICLE_METRICS + FL_ACTIVITIES + FL_ROUND_FIGURES];
    size_t drop_count;
    fl_absence drops[FL_CHRONICLE_DROPS]; /* the latest, in no order */
} fl_chronicle;

/* Rounds come in order. If memory runs out, a figure is left out. */
void fl_chronicle_add(fl_chronicle *chronicle, const fl_round_readings *round);
void fl_chronicle_clear(fl_chronicle *chronicle);

/* NULL if no round had that figure. */
const fl_series *fl_chronicle_find(const fl_chronicle *chronicle, fl_group group, const char *name);

/* The seconds that a round takes lately, or NaN. */
double fl_chronicle_pace(const fl_chronicle *chronicle);

#endif
