/* Which round is the best so far, and whether the job is to stop. Both follow from the rounds' lines alone,
 * so a resumed job finds them again. */
#ifndef FL_SCHEDULER_STANDING_H
#define FL_SCHEDULER_STANDING_H

#include "job/recipe.h"

typedef enum { FL_GOES_ON, FL_REACHED_TARGET, FL_OUT_OF_PATIENCE } fl_verdict;

/* Zeroed before round 1. */
typedef struct {
    int64_t best_round; /* 0 while no round has the figure */
    const char *figure; /* its name */
    double best, mark;  /* higher is better. `mark` is the last to improve by more than stop.min_delta */
    int64_t waited;     /* evaluations since then */
    fl_verdict verdict;
    int64_t last_round; /* the one that brought a verdict to stop */
} fl_standing;

/* Takes the next round. True if it is the best so far. */
bool fl_standing_take(fl_standing *standing, const fl_recipe *recipe, const json_t *line);

/* The same for each of the text's lines. */
void fl_standing_read(fl_standing *standing, const fl_recipe *recipe, const fl_text *lines);

/* Says why the job is to stop. If it is not, `out` stays as it is. */
void fl_standing_explain(const fl_standing *standing, const fl_recipe *recipe, char *out, size_t size);

/* Whoever scored it. */
bool fl_line_meets_target(const fl_recipe *recipe, const json_t *line);

#endif
