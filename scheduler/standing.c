#include "scheduler/standing.h"

#include <math.h>
#include <string.h>

/* Higher is better. NaN if the line lacks the figure. */
static double score(const fl_recipe *recipe, const json_t *line) {
    const json_t *figures = json_object_get(line, recipe->stop.split);
    if (recipe->stop.figure) {
        const json_t *figure = json_object_get(figures, recipe->stop.figure);
        return json_is_number(figure) ? recipe->stop.sign * json_number_value(figure) : NAN;
    }
    static const char *const leading[] = {"auc", "accuracy", "recall_at_20", "map"};
    for (size_t i = 0; i < FL_COUNT(leading); i++)
        if (json_is_number(json_object_get(figures, leading[i])))
            return json_number_value(json_object_get(figures, leading[i]));
    const json_t *loss = json_object_get(figures, "loss");
    return json_is_number(loss) ? -json_number_value(loss) : NAN;
}

bool fl_standing_take(fl_standing *standing, const fl_recipe *recipe, const json_t *line) {
    double value = score(recipe, line);
    if (isnan(value) || standing->verdict != FL_GOES_ON)
        return false;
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
    if (value >= recipe->stop.sign * recipe->stop.target)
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
