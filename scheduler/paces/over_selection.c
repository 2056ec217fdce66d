/* Over-selection (Bonawitz and others, 2019): draw spare trainers, and close with the first updates. */
#include "scheduler/paces/pace.h"

static bool is_chosen(const fl_recipe *recipe) {
    return recipe->federation.over_select > 0;
}

/* Where trainers must queue to start, the highest ids would otherwise always be the ones passed over. */
static void plan(fl_scheduler *scheduler, void *state, uint32_t *cohort, size_t count) {
    (void)state;
    fl_random random =
        fl_random_stream((uint64_t)scheduler->recipe->seed, "queue", 0, (uint64_t)scheduler->round);
    fl_random_shuffle(&random, cohort, count);
    scheduler->wanted = (size_t)scheduler->recipe->federation.per_round;
}

static bool close_round(fl_scheduler *scheduler, void *state) {
    (void)state;
    fl_seats_pass_over(scheduler, fl_round_is_full(scheduler)
                                      ? "the round had its updates before this one came"
                                      : "the round closed at federation.round_timeout");
    fl_seats_arrange(scheduler);
    return true;
}

/* The same share as of the cohort, but never all. */
static size_t spare_scorers(const fl_scheduler *scheduler, const void *state, size_t scorers) {
    (void)state;
    const fl_recipe *recipe = scheduler->recipe;
    size_t cohort = (size_t)fl_recipe_cohort(recipe);
    return FL_MIN((scorers * (size_t)recipe->federation.over_select + cohort - 1) / cohort, scorers - 1);
}

const fl_pace fl_pace_over_selection = {
    .is_chosen = is_chosen, .plan = plan, .close = close_round, .spare_scorers = spare_scorers};
