#include "scheduler/watch/chronicle.h"

#include <stdlib.h>
#include <string.h>

const char *const fl_group_names[FL_GROUPS] = {"train", "validation", "test", "seconds", "round"};

static void note(fl_round_readings *round, fl_group group, const char *name, double value) {
    if (isfinite(value) && round->count < FL_COUNT(round->readings))
        round->readings[round->count++] = (fl_reading){group, name, value};
}

void fl_round_read(fl_round_readings *readings, int64_t round, const json_t *line, const fl_timing *timing) {
    *readings = (fl_round_readings){.round = round,
                                    .seconds = json_number_value(json_object_get(line, "seconds")),
                                    .ended_at = timing->ended_at,
                                    .line = line};
    static const char *const numbers[] = {"seconds", "samples", "bytes_up", "bytes_down", "epsilon"};
    static const char *const lists[] = {"trainers", "dropped", "passed_over"};
    for (size_t i = 0; i < FL_COUNT(numbers); i++)
        if (json_object_get(line, numbers[i]))
            note(readings, FL_GROUP_ROUND, numbers[i], json_number_value(json_object_get(line, numbers[i])));
    for (size_t i = 0; i < FL_COUNT(lists); i++)
        if (json_object_get(line, lists[i]))
            note(readings, FL_GROUP_ROUND, lists[i],
                 (double)json_array_size(json_object_get(line, lists[i])));
    for (int i = 0; i < FL_ACTIVITIES; i++)
        note(readings, FL_GROUP_SECONDS, fl_activity_names[i], timing->seconds[i]);
    for (fl_group group = FL_GROUP_TRAIN; group <= FL_GROUP_TEST; group++) {
        const char *name = NULL;
        json_t *value = NULL;
        json_object_foreach(json_object_get(line, fl_group_names[group]), name, value) {
            note(readings, group, name, json_is_number(value) ? json_number_value(value) : NAN);
        }
    }
}

static fl_point merge(fl_point a, fl_point b) {
    if (a.count == 0 || b.count == 0)
        return a.count > 0 ? a : b;
    double share = (double)b.count / (a.count + b.count);
    return (fl_point){a.mean * (1 - share) + b.mean * share, FL_MIN(a.least, b.least), FL_MAX(a.most, b.most),
                      a.count + b.count};
}

static void widen_points(fl_chronicle *chronicle) {
    chronicle->shift++;
    for (size_t s = 0; s < chronicle->series_count; s++) {
        fl_point *points = chronicle->series[s]->points;
        for (size_t i = 0; i < FL_CHRONICLE_POINTS; i++)
            points[i] = 2 * i < FL_CHRONICLE_POINTS ? merge(points[2 * i], points[2 * i + 1]) : (fl_point){0};
    }
}

static size_t place_of(const fl_chronicle *chronicle, fl_group group, const char *name) {
    size_t i = 0;
    while (i < chronicle->series_count &&
           (chronicle->series[i]->group != group || strcmp(chronicle->series[i]->name, name) != 0))
        i++;
    return i;
}

const fl_series *fl_chronicle_find(const fl_chronicle *chronicle, fl_group group, const char *name) {
    size_t place = place_of(chronicle, group, name);
    return place < chronicle->series_count ? chronicle->series[place] : NULL;
}

static fl_series *open_series(fl_chronicle *chronicle, const fl_reading *reading, fl_mark mark) {
    size_t place = place_of(chronicle, reading->group, reading->name);
    if (place < chronicle->series_count)
        return chronicle->series[place];
    bool is_metric = reading->group <= FL_GROUP_TEST;
    bool fits = strlen(reading->name) < FL_METRIC_NAME_BYTES &&
                (!is_metric || chronicle->metric_count < FL_CHRONICLE_METRICS);
    fl_series *series = fits ? malloc(sizeof *series) : NULL;
    if (!series) {
        chronicle->metrics_left_out = true;
        return NULL;
    }
    *series = (fl_series){.group = reading->group, .least = mark, .most = mark};
    fl_format(series->name, sizeof series->name, "%s", reading->name);
    chronicle->metric_count += is_metric;
    return chronicle->series[chronicle->series_count++] = series;
}

/* Goes on with the trainer's absence if it has one. If the list is full, it replaces the entry that ended
 * longest ago; but a trainer that is merely not connected says least, and only replaces another such that is
 * over. */
static void add_drop(fl_chronicle *chronicle, int64_t round, const json_t *drop, bool from_test) {
    int64_t trainer = json_integer_value(json_object_get(drop, "id"));
    const char *reason = json_string_value(json_object_get(drop, "reason"));
    if (!reason)
        return;
    bool absent = strcmp(reason, FL_NOT_CONNECTED) == 0;
    fl_absence *place = NULL;
    for (fl_absence *one = chronicle->drops; one < chronicle->drops + chronicle->drop_count; one++) {
        if (one->trainer == trainer && one->last == round && absent)
            return; /* the round's training has said why */
        if (one->trainer == trainer && one->last == round - 1 && one->from_test == from_test &&
            strcmp(one->reason, reason) == 0) {
            one->last = round;
            return;
        }
        if ((!place || one->last < place->last) && (!absent || (one->absent && one->last < round - 1)))
            place = one;
    }
    if (chronicle->drop_count < FL_CHRONICLE_DROPS)
        place = &chronicle->drops[chronicle->drop_count++];
    else
        chronicle->drops_left_out = true;
    if (place) {
        *place = (fl_absence){trainer, round, round, from_test, absent, ""};
        fl_format(place->reason, sizeof place->reason, "%s", reason);
    }
}

void fl_chronicle_add(fl_chronicle *chronicle, const fl_round_readings *round) {
    while ((round->round - 1) >> chronicle->shift >= FL_CHRONICLE_POINTS)
        widen_points(chronicle);
    for (const fl_reading *one = round->readings; one < round->readings + round->count; one++) {
        fl_mark mark = {round->round, one->value};
        fl_series *series = open_series(chronicle, one, mark);
        if (!series)
            continue;
        fl_point *point = &series->points[(round->round - 1) >> chronicle->shift];
        *point = merge(*point, (fl_point){mark.value, mark.value, mark.value, 1});
        series->total += mark.value;
        series->last = mark;
        series->least = mark.value < series->least.value ? mark : series->least;
        series->most = mark.value > series->most.value ? mark : series->most;
    }
    for (int from_test = 0; from_test <= 1; from_test++) {
        const json_t *drops = json_object_get(round->line, from_test ? "test_dropped" : "dropped");
        for (size_t i = 0; i < json_array_size(drops); i++)
            add_drop(chronicle, round->round, json_array_get(drops, i), from_test);
    }
    const char *leading = fl_leading_figure(json_object_get(round->line, "test"));
    if (leading)
        fl_format(chronicle->leading, sizeof chronicle->leading, "%s", leading);
    chronicle->recent[round->round % FL_CHRONICLE_RECENT] = round->seconds;
    chronicle->rounds = round->round;
    chronicle->ended_at = round->ended_at;
}

void fl_chronicle_clear(fl_chronicle *chronicle) {
    for (size_t i = 0; i < chronicle->series_count; i++)
        free(chronicle->series[i]);
    memset(chronicle, 0, sizeof *chronicle);
}

/* The mean without the slowest round, which is often one that stalled, or the first. */
double fl_chronicle_pace(const fl_chronicle *chronicle) {
    double sum = 0;
    double slowest = 0;
    for (size_t i = 0; i < FL_CHRONICLE_RECENT; i++) {
        sum += chronicle->recent[i];
        slowest = FL_MAX(slowest, chronicle->recent[i]);
    }
    double count = (double)FL_MIN(chronicle->rounds, FL_CHRONICLE_RECENT);
    return count > 2 ? (sum - slowest) / (count - 1) : count > 0 ? sum / count : NAN;
}
