/* The statistics phase. While trainers join a job that has no scaling yet, each is asked for its columns'
 * moments. They are pooled in id order, and the result is in the journal before round 1 opens. */
#include "job/scaling.h"
#include "scheduler/state.h"

#include <stdlib.h>
#include <string.h>

fl_status fl_census_open(fl_scheduler *scheduler, fl_error *error) {
    fl_census *census = &scheduler->census;
    census->columns = fl_job_pooled_columns(scheduler->settings.job);
    census->since = FL_NEVER;
    if (census->columns == 0)
        return FL_OK;
    census->scales = calloc(census->columns, sizeof *census->scales);
    census->answers = calloc(scheduler->member_count, sizeof *census->answers);
    if (!census->scales || !census->answers)
        return FL_NO_MEMORY(error);
    scheduler->settings.results->scales = census->scales;
    const fl_history *history = &scheduler->history;
    FL_TRY(fl_journal_scales(scheduler->settings.journal, census->scales, census->columns, &census->pooled,
                             error));
    if (!census->pooled && history->checkpoints[0].round > 0)
        return FL_FAIL(error, "the journal has rounds but not their scaling, so restore it from a copy");
    return FL_OK;
}

static void forget_answers(fl_scheduler *scheduler) {
    fl_census *census = &scheduler->census;
    for (size_t id = 0; census->answers && id < scheduler->member_count; id++)
        free(census->answers[id].moments);
    free(census->answers);
    census->answers = NULL;
}

void fl_census_free(fl_scheduler *scheduler) {
    forget_answers(scheduler);
    free(scheduler->census.scales);
}

static bool is_open(const fl_census *census) {
    return census->columns > 0 && !census->pooled;
}

static bool owes_answer(const fl_scheduler *scheduler, uint32_t id) {
    return is_open(&scheduler->census) && fl_member_has_data(&scheduler->members[id]) &&
           scheduler->census.answers[id].incarnation != scheduler->members[id].contact.incarnation;
}

void fl_census_fill_order(const fl_scheduler *scheduler, uint32_t trainer, Fl__TrainerOrder *order) {
    const fl_census *census = &scheduler->census;
    order->wants_moments = owes_answer(scheduler, trainer);
    if (census->pooled && order->task != FL__TASK__TASK_IDLE) {
        order->scales = (double *)census->scales;
        order->n_scales = 2 * census->columns;
    }
}

static bool are_possible(const fl_moments *moments, size_t columns, uint32_t samples) {
    for (size_t i = 0; i < columns; i++)
        if (!fl_moments_are_possible(moments[i], samples))
            return false;
    return true;
}

void fl_census_hear(fl_scheduler *scheduler, uint32_t id, const Fl__TrainerReport *report) {
    const fl_census *census = &scheduler->census;
    if (report->n_moments == 0 || !owes_answer(scheduler, id))
        return;
    fl_census_answer *answer = &census->answers[id];
    const fl_moments *moments = (const fl_moments *)report->moments;
    free(answer->moments);
    *answer = (fl_census_answer){.incarnation = scheduler->members[id].contact.incarnation};
    if (report->n_moments != 3 * census->columns ||
        !are_possible(moments, census->columns, scheduler->members[id].samples)) {
        fl_say(&scheduler->machine,
               "warning: trainer %u's column statistics are impossible or not finite, so the scaling leaves "
               "them out",
               id);
        return;
    }
    answer->moments = malloc(census->columns * sizeof *moments);
    if (answer->moments)
        memcpy(answer->moments, moments, census->columns * sizeof *moments);
    else
        fl_end(&scheduler->machine, FL_FAILED, "out of memory");
}

/* One that reports and never answers must not keep the job from starting. */
static bool awaits_answers(fl_scheduler *scheduler) {
    fl_census *census = &scheduler->census;
    census->since = FL_MIN(census->since, scheduler->machine.now);
    double deadline = census->since + 2 * scheduler->recipe->federation.peer_timeout;
    for (uint32_t id = 0; scheduler->machine.now < deadline && id < scheduler->member_count; id++) {
        if (owes_answer(scheduler, id)) {
            fl_wake_by(&scheduler->machine, deadline);
            return true;
        }
    }
    return false;
}

/* Gives the number of sites. `pool` has room for the columns twice over. */
static size_t pool_sites(const fl_scheduler *scheduler, fl_moments *pool) {
    const fl_census *census = &scheduler->census;
    const fl_virtual_trainers *simulated = scheduler->settings.virtual_trainers;
    size_t sites = 0;
    for (uint32_t id = 0; id < scheduler->member_count; id++) {
        const fl_moments *moments = census->answers[id].moments;
        if (simulated && fl_member_has_data(&scheduler->members[id])) {
            simulated->measure(simulated->context, id, pool + census->columns);
            moments = pool + census->columns;
        }
        for (size_t i = 0; moments && i < census->columns; i++)
            fl_moments_merge(&pool[i], moments[i]);
        sites += moments != NULL;
    }
    return sites;
}

static fl_status run_store(fl_task *task, fl_error *error) {
    const fl_scheduler *scheduler = (fl_scheduler *)task->machine;
    return fl_journal_set_scales(scheduler->settings.journal, scheduler->census.scales,
                                 scheduler->census.columns, error);
}

static void settle(fl_scheduler *scheduler) {
    fl_census *census = &scheduler->census;
    fl_moments *pool = calloc(2 * census->columns, sizeof *pool);
    if (!pool) {
        fl_end(&scheduler->machine, FL_FAILED, "out of memory");
        return;
    }
    size_t sites = pool_sites(scheduler, pool);
    for (size_t i = 0; i < census->columns; i++)
        census->scales[i] = fl_moments_scale(pool[i]);
    free(pool);
    if (sites == 0) {
        fl_abandon(scheduler, FL_FAILED,
                   "no trainer gave statistics to scale the columns by; check their logs, or set "
                   "data.scaling to none");
        return;
    }
    fl_say(&scheduler->machine, "pooled the scaling of %zu column%s over %zu of %zu trainers",
           census->columns, census->columns == 1 ? "" : "s", sites, scheduler->member_count);
    census->pooled = true;
    forget_answers(scheduler);
    fl_start_task(&scheduler->machine, &scheduler->disk_task, FL_LANE_DISK, run_store);
}

bool fl_census_advance(fl_scheduler *scheduler) {
    if (scheduler->census.columns == 0)
        return true;
    if (is_open(&scheduler->census) && !awaits_answers(scheduler))
        settle(scheduler);
    return scheduler->census.pooled && !scheduler->disk_task.busy && !scheduler->machine.ended;
}
