/* Scores detections from a JSON file, for test_average_precision.py:
 *   {"labels": [...], "sites": [[{"objects": [[box, label, kind]], "found": [[box, label, score]]}, ...],
 * ...]} Prints the exact figures, and those from the sites' pooled histograms. */
#include "base/log.h"
#include "scoring/histogram.h"
#include "scoring/matching.h"
#include "scoring/precision.h"

#include <stdlib.h>

static fl_status read_row(json_t *row, fl_box *box, int32_t *label, double *last, fl_error *error) {
    double at[4];
    if (json_unpack(row, "[[FFFF]iF]", &at[0], &at[1], &at[2], &at[3], label, last) != 0)
        return FL_REJECT(error, "a row is not [box, label, number]");
    *box = (fl_box){(float)at[0], (float)at[1], (float)at[2], (float)at[3]};
    return FL_OK;
}

static fl_status add_picture(fl_ranking *ranking, const json_t *picture, fl_error *error) {
    static fl_object objects[FL_MAX_OBJECTS];
    fl_detection found[FL_MAX_DETECTIONS];
    const json_t *marked = json_object_get(picture, "objects"), *seen = json_object_get(picture, "found");
    const size_t object_count = json_array_size(marked), count = json_array_size(seen);
    if (object_count > FL_MAX_OBJECTS || count > FL_MAX_DETECTIONS)
        return FL_REJECT(error, "a picture has too many boxes");
    double last = 0;
    for (size_t i = 0; i < object_count; i++) {
        FL_TRY(read_row(json_array_get(marked, i), &objects[i].box, &objects[i].label, &last, error));
        objects[i].kind = (fl_object_kind)last;
    }
    for (size_t i = 0; i < count; i++) {
        FL_TRY(read_row(json_array_get(seen, i), &found[i].box, &found[i].label, &last, error));
        found[i].score = (float)last;
    }
    return fl_ranking_add_picture(ranking, objects, object_count, found, count, error);
}

static fl_status print(fl_ranking *ranking, const json_t *labels, fl_error *error) {
    fl_precision overall;
    json_t *by_class = NULL;
    FL_TRY(fl_ranking_report(ranking, labels, &overall, &by_class, error));
    return fl_json_print(
        json_pack("{s:f, s:f, s:o}", "map_50", overall.map_50, "map", overall.map, "by_class", by_class),
        error);
}

enum { WHOLE, POOLED, SITE, RANKINGS };

static fl_status run(const json_t *input, fl_ranking rankings[RANKINGS], fl_error *error) {
    const json_t *labels = json_object_get(input, "labels"), *sites = json_object_get(input, "sites");
    FL_TRY(fl_ranking_start(&rankings[WHOLE], json_array_size(labels), error));
    FL_TRY(fl_ranking_start(&rankings[POOLED], json_array_size(labels), error));
    for (size_t site = 0; site < json_array_size(sites); site++) {
        const json_t *pictures = json_array_get(sites, site);
        fl_ranking_free(&rankings[SITE]);
        FL_TRY(fl_ranking_start(&rankings[SITE], json_array_size(labels), error));
        for (size_t i = 0; i < json_array_size(pictures); i++) {
            FL_TRY(add_picture(&rankings[WHOLE], json_array_get(pictures, i), error));
            FL_TRY(add_picture(&rankings[SITE], json_array_get(pictures, i), error));
        }
        fl_histogram histogram;
        FL_TRY(fl_histogram_make(&rankings[SITE], &histogram, error));
        const fl_status status = fl_histogram_pool(&rankings[POOLED], histogram, error);
        free(histogram.numbers);
        FL_TRY(status);
    }
    FL_TRY(print(&rankings[WHOLE], labels, error));
    return print(&rankings[POOLED], labels, error);
}

int main(int argc, char **argv) {
    fl_error error;
    json_t *input = NULL;
    fl_ranking rankings[RANKINGS] = {{0}};
    fl_status status = argc == 2 ? fl_json_read(argv[1], 1 << 28, &input, &error)
                                 : FL_REJECT(&error, "usage: scoring_driver FILE");
    if (status == FL_OK)
        status = run(input, rankings, &error);
    for (int i = 0; i < RANKINGS; i++)
        fl_ranking_free(&rankings[i]);
    json_decref(input);
    return fl_log_exit(status, &error);
}
