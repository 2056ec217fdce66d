#include "scheduler/standing.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The name of the figure that judges the line, which may lack it. */
static const char *figure_of(const fl_recipe *recipe, const json_t *line) {
    static const char *const leading[] = {"auc", "accuracy", "recall_at_20", "map"};
    const json_t *figures = json_object_get(line, recipe->stop.split);
    for (size_t i = 0; !recipe->stop.figure && i < FL_COUNT(leading); i++)
        if (json_is_number(json_object_get(figures, leading[i])))
            return leading[i];
    return recipe->stop.figure ? recipe->stop.figure : "loss";
}

/* Higher is better. NaN if the line lacks the figure. */
static double score(const fl_recipe *recipe, const json_t *line) {
    const char *name = figure_of(recipe, line);
    const json_t *figure = json_object_get(json_object_get(line, recipe->stop.split), name);
    double sign = !recipe->stop.figure && strcmp(name, "loss") == 0 ? -1 : recipe->stop.sign;
    return json_is_number(figure) ? sign * json_number_value(figure) : NAN;
}

bool fl_line_meets_target(const fl_recipe *recipe, const json_t *line) {
    return score(recipe, line) >= recipe->stop.sign * recipe->stop.target;
}

/* Those who score a round without the rest are mostly those whose updates made it, and so flatter it. */
static bool is_partial(const fl_recipe *recipe, const json_t *line) {
    return strcmp(recipe->stop.split, "train") != 0 && json_object_get(line, "test_passed_over");
}

bool fl_standing_take(fl_standing *standing, const fl_recipe *recipe, const json_t *line) {
    double value = score(recipe, line);
    if (isnan(value) || is_partial(recipe, line) || standing->verdict != FL_GOES_ON)
        return false;
    standing->figure = figure_of(recipe, line);
    int64_t round = json_integer_value(json_object_get(line, "round"));
    bool first = standing->best_round == 0;
    bool best = first || value > standing->best;
    if (best) {
        standing->best = value;
        standing->best_round = round;
    }
    standing->waited++;
    if (first || value > standing->mark + recipe->stop.min_delta) {
        standing->mark = value;
        standing->waited = 0;
    }
    if (fl_line_meets_target(recipe, line))
        standing->verdict = FL_REACHED_TARGET;
    else if (recipe->stop.patience > 0 && standing->waited >= recipe->stop.patience)
        standing->verdict = FL_OUT_OF_PATIENCE;
    standing->last_round = standing->verdict == FL_GOES_ON ? 0 : round;
    return best;
}

void fl_standing_read(fl_standing *standing, const fl_recipe *recipe, const fl_text *lines) {
    for (size_t at = 0, length = 0; at < lines->size; at += length + 1) {
        const char *end = memchr(lines->data + at, '\n', lines->size - at);
        length = end ? (size_t)(end - lines->data) - at : lines->size - at;
        json_t *line = json_loadb(lines->data + at, length, 0, NULL);
        fl_standing_take(standing, recipe, line);
        json_decref(line);
    }
}

void fl_standing_explain(const fl_standing *standing, const fl_recipe *recipe, char *out, size_t size) {
    if (standing->verdict == FL_REACHED_TARGET)
        fl_format(out, size, "%s %s has reached stop.target (%g)", recipe->stop.split, standing->figure,
                  recipe->stop.target);
    else if (standing->verdict == FL_OUT_OF_PATIENCE)
        fl_format(out, size,
                  "%s %s has not improved in %" PRId64
                  " evaluations (stop.patience), and was best in round %" PRId64,
                  recipe->stop.split, standing->figure, standing->waited, standing->best_round);
}
