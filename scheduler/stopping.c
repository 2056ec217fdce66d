/* Ending the job by recipe.stop, and keeping the best round's model.
 *
 * That model is fetched while the next round trains, and the servers do not move on before it is here. A
 * round is not committed before its model is on disk, so the best committed round always has one. */
#include "scheduler/state.h"

#include <inttypes.h>
#include <string.h>

fl_status fl_stopping_open(fl_scheduler *scheduler, fl_error *error) {
    fl_text lines = {0};
    fl_status status = fl_journal_lines(scheduler->settings.journal, &lines, error);
    if (status == FL_OK)
        fl_standing_read(&scheduler->stopping.durable, scheduler->recipe, &lines);
    fl_text_free(&lines);
    fl_stopping_resume(scheduler);
    return status;
}

void fl_stopping_free(fl_scheduler *scheduler) {
    fl_transfer_stop(&scheduler->stopping.fetch, NULL);
    fl_bytes_release(scheduler->stopping.weights);
}

void fl_stopping_abandon(fl_scheduler *scheduler) {
    fl_transfer_stop(&scheduler->stopping.fetch, NULL);
    scheduler->stopping.wanted = 0;
}

void fl_stopping_resume(fl_scheduler *scheduler) {
    fl_stopping *self = &scheduler->stopping;
    if (self->now.verdict != FL_GOES_ON)
        scheduler->last_round = scheduler->recipe->rounds;
    self->now = self->durable;
    if (self->now.verdict != FL_GOES_ON)
        scheduler->last_round = FL_MIN(scheduler->last_round, self->now.last_round);
}

static fl_status settle(fl_scheduler *scheduler, fl_best_rounds rounds, fl_error *error) {
    fl_results *results = scheduler->settings.results;
    return results->settle_best ? results->settle_best(results, rounds, error) : FL_OK;
}

fl_status fl_stopping_rewind(fl_scheduler *scheduler, const fl_text *lines, fl_error *error) {
    fl_standing *durable = &scheduler->stopping.durable;
    *durable = (fl_standing){0};
    fl_standing_read(durable, scheduler->recipe, lines);
    return settle(scheduler, (fl_best_rounds){durable->best_round, 0, durable->best_round}, error);
}

fl_status fl_stopping_commit(fl_scheduler *scheduler, fl_error *error) {
    fl_standing *durable = &scheduler->stopping.durable;
    int64_t before = durable->best_round;
    for (const fl_round_record *record = scheduler->disk_records; record; record = record->next)
        fl_standing_read(durable, scheduler->recipe, &record->line);
    if (durable->best_round == before)
        return FL_OK;
    return settle(scheduler, (fl_best_rounds){durable->best_round, before, INT64_MAX}, error);
}

bool fl_stopping_needs_scores(const fl_scheduler *scheduler) {
    const fl_recipe *recipe = scheduler->recipe;
    return (recipe->stop.figure || recipe->stop.patience > 0) && strcmp(recipe->stop.split, "train") != 0;
}

/* A job that waits for a figure which nobody reports would never stop. */
static void warn_of_no_figure(fl_scheduler *scheduler) {
    const fl_recipe *recipe = scheduler->recipe;
    json_t *figures = json_object_get(scheduler->line, recipe->stop.split);
    bool stops = recipe->stop.figure || recipe->stop.patience > 0;
    bool due = (figures || scheduler->round >= recipe->evaluate.every) &&
               !json_object_get(scheduler->line, "test_passed_over");
    if (!stops || !due || scheduler->stopping.now.best_round != 0 || scheduler->stopping.warned)
        return;
    char known[200] = "";
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(figures, name, value) {
        fl_append(known, sizeof known, "%s%s", known[0] ? ", " : "", name);
    }
    scheduler->stopping.warned = true;
    fl_say(&scheduler->machine,
           "warning: round %" PRId64 " has no %s %s, so `stop` has nothing to go by; its %s figures are: %s",
           scheduler->round, recipe->stop.split, recipe->stop.figure ? recipe->stop.figure : "score",
           recipe->stop.split, known[0] ? known : "none");
}

void fl_stopping_judge(fl_scheduler *scheduler) {
    fl_stopping *self = &scheduler->stopping;
    if (fl_standing_take(&self->now, scheduler->recipe, scheduler->line) &&
        scheduler->settings.results->write_best)
        self->wanted = scheduler->round;
    self->looks_reached = fl_line_meets_target(scheduler->recipe, scheduler->line);
    warn_of_no_figure(scheduler);
    if (self->now.verdict == FL_GOES_ON || scheduler->round >= scheduler->last_round)
        return;
    char why[300] = "";
    fl_standing_explain(&self->now, scheduler->recipe, why, sizeof why);
    fl_say(&scheduler->machine, "%s, so the job ends after round %" PRId64 " of %" PRId64, why,
           scheduler->round, scheduler->recipe->rounds);
    scheduler->last_round = scheduler->round;
}

bool fl_stopping_needs_model(const fl_scheduler *scheduler) {
    return scheduler->stopping.wanted != 0;
}

bool fl_stopping_has_saved(const fl_scheduler *scheduler, int64_t round) {
    const fl_stopping *self = &scheduler->stopping;
    return (self->wanted == 0 || self->wanted > round) && (!self->task.busy || self->written > round);
}

static fl_status run_write(fl_task *task, fl_error *error) {
    fl_scheduler *scheduler = (fl_scheduler *)task->machine;
    fl_results *results = scheduler->settings.results;
    return results->write_best(results, scheduler->stopping.written, scheduler->stopping.weights->data,
                               error);
}

void fl_stopping_advance(fl_scheduler *scheduler, const fl_event *event) {
    fl_stopping *self = &scheduler->stopping;
    if (self->task.busy || scheduler->machine.ended)
        return;
    if (self->wanted == 0 || scheduler->phase == FL_CLOSING) {
        fl_stopping_abandon(scheduler);
        fl_bytes_drop(&self->weights);
        return;
    }
    if (!self->fetch)
        self->fetch = fl_scheduler_fetch_model(scheduler, &self->weights);
    if (!self->fetch || !fl_transfer_step(self->fetch, &scheduler->machine, event))
        return;
    self->written = self->wanted;
    fl_stopping_abandon(scheduler);
    scheduler->servers_stale = true;
    fl_start_task(&scheduler->machine, &self->task, FL_LANE_DISK, run_write);
}
