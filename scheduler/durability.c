/* Making rounds durable, returning to one, and saving the model. */
#include "scheduler/state.h"

#include <inttypes.h>

int64_t fl_durable(const fl_scheduler *scheduler) {
    return scheduler->history.checkpoints[0].round;
}

int64_t fl_oldest_durable(const fl_scheduler *scheduler) {
    return scheduler->history.checkpoints[scheduler->history.checkpoint_count - 1].round;
}

/* The tasks. Each ends by reading the history again. */

static fl_status run_rewind(fl_task *task, fl_error *error) {
    fl_scheduler *scheduler = (fl_scheduler *)task->machine;
    const fl_scheduler_settings *settings = &scheduler->settings;
    fl_text *text = &scheduler->disk_text;
    FL_TRY(fl_journal_rewind(settings->journal, scheduler->disk_checkpoint.round, error));
    FL_TRY(fl_journal_lines(settings->journal, text, error));
    FL_TRY(settings->results->write_metrics(settings->results, text, true, error));
    FL_TRY(fl_stopping_rewind(scheduler, text, error));
    fl_text_free(text);
    FL_TRY(fl_journal_trainers(settings->journal, text, error));
    return fl_journal_history(settings->journal, &scheduler->disk_history, error);
}

static fl_status run_commit(fl_task *task, fl_error *error) {
    fl_scheduler *scheduler = (fl_scheduler *)task->machine;
    const fl_scheduler_settings *settings = &scheduler->settings;
    FL_TRY(fl_journal_commit(settings->journal, scheduler->disk_records, scheduler->disk_checkpoint,
                             scheduler->disk_text.data, error));
    for (const fl_round_record *record = scheduler->disk_records; record; record = record->next)
        FL_TRY(settings->results->write_metrics(settings->results, &record->line, false, error));
    FL_TRY(fl_stopping_commit(scheduler, error));
    return fl_journal_history(settings->journal, &scheduler->disk_history, error);
}

static fl_status run_publish(fl_task *task, fl_error *error) {
    fl_scheduler *scheduler = (fl_scheduler *)task->machine;
    const fl_scheduler_settings *settings = &scheduler->settings;
    int64_t round = scheduler->disk_checkpoint.round;
    FL_TRY(settings->results->write_model(settings->results, round, scheduler->model->data, error));
    FL_TRY(fl_journal_set_finished(settings->journal, scheduler->disk_final ? round : 0, false, error));
    return fl_journal_history(settings->journal, &scheduler->disk_history, error);
}

static void start_disk_task(fl_scheduler *scheduler, fl_durable_round checkpoint,
                            fl_status (*run)(fl_task *, fl_error *)) {
    scheduler->disk_checkpoint = checkpoint;
    fl_start_task(&scheduler->machine, &scheduler->disk_task, FL_LANE_DISK, run);
}

/* Returning to a checkpoint. */

static void start_rewind(fl_scheduler *scheduler) {
    fl_scheduler_enter(scheduler, FL_REWINDING);
    fl_text_free(&scheduler->disk_text);
    start_disk_task(scheduler, scheduler->history.checkpoints[scheduler->fallback], run_rewind);
}

static void start_recovery(fl_scheduler *scheduler) {
    fl_seats_clear(scheduler, FL__TASK__TASK_IDLE);
    fl_transfer_stop(&scheduler->download, NULL);
    fl_stopping_abandon(scheduler);
    fl_round_records_free(scheduler->pending);
    scheduler->pending = NULL;
    scheduler->checkpoint = 0;
    scheduler->restore_pending = true;
    fl_scheduler_enter(scheduler, FL_RESTORING);
}

void fl_recover(fl_scheduler *scheduler) {
    /* In these phases the order already names a checkpoint that is all there is to have. */
    if (scheduler->phase != FL_RESTORING && scheduler->phase != FL_CLOSING && !scheduler->finished_before)
        start_recovery(scheduler);
}

void fl_durability_start(fl_scheduler *scheduler) {
    int64_t durable = fl_durable(scheduler);
    scheduler->generation = fl_scheduler_new_id(scheduler);
    scheduler->finished_before = durable >= scheduler->last_round && scheduler->history.finished == durable &&
                                 scheduler->settings.results->has_model;
    if (!scheduler->finished_before) {
        start_recovery(scheduler);
        return;
    }
    char why[300] = "raise `rounds` to go on";
    fl_standing_explain(&scheduler->stopping.now, scheduler->recipe, why, sizeof why);
    fl_say(&scheduler->machine, "the job is already finished, at round %" PRId64 "; %s", durable, why);
    start_rewind(scheduler);
}

static void new_generation(fl_scheduler *scheduler) {
    scheduler->generation = fl_scheduler_new_id(scheduler);
    scheduler->servers_stale = true;
    for (uint32_t server = 0; server < scheduler->slicing.servers; server++)
        scheduler->servers[server].restore_failed = false;
}

static void advance_restoring(fl_scheduler *scheduler) {
    if (scheduler->restore_pending) {
        if (scheduler->disk_task.busy) /* it may be adding a checkpoint */
            return;
        scheduler->restore_pending = false;
        scheduler->fallback = 0;
        new_generation(scheduler);
    }
    bool failed = false;
    for (uint32_t server = 0; server < scheduler->slicing.servers; server++)
        failed |= scheduler->servers[server].restore_failed;
    if (failed && scheduler->masking) {
        fl_abandon(scheduler, FL_FAILED,
                   "%s. Restore that from a copy, since " FL_NO_REPLAY ". Nothing was changed",
                   scheduler->restore_failure);
    } else if (failed && scheduler->fallback + 1 == scheduler->history.checkpoint_count) {
        fl_abandon(scheduler, FL_FAILED, "no checkpoint can be restored, and nothing was changed. %s",
                   scheduler->restore_failure);
    } else if (failed) {
        fl_say(&scheduler->machine, "%s; falling back to the checkpoint of round %" PRId64,
               scheduler->restore_failure, scheduler->history.checkpoints[++scheduler->fallback].round);
        new_generation(scheduler);
    } else if (fl_servers_restored(scheduler)) {
        start_rewind(scheduler);
    }
}

static void load_trainers(fl_scheduler *scheduler) {
    for (size_t id = 0; id < scheduler->member_count; id++)
        scheduler->members[id].turns = scheduler->members[id].state_round = 0;
    const fl_trainer_history *list = (const fl_trainer_history *)scheduler->disk_text.data;
    for (size_t i = 0; i < scheduler->disk_text.size / sizeof *list; i++) {
        if (list[i].trainer >= scheduler->member_count)
            continue;
        fl_member *member = &scheduler->members[list[i].trainer];
        member->turns = list[i].turns;
        member->state_round = list[i].last_round;
        if (!member->known && !member->barred) {
            fl_member_tally(scheduler, member, -1);
            member->known = true;
            member->samples = list[i].samples;
            fl_member_tally(scheduler, member, 1);
        }
    }
}

static void start_publishing(fl_scheduler *scheduler) {
    fl_scheduler_enter(scheduler, FL_PUBLISHING);
    scheduler->download = fl_scheduler_fetch_model(scheduler, &scheduler->model);
}

static void on_rewound(fl_scheduler *scheduler) {
    int64_t durable = fl_durable(scheduler);
    load_trainers(scheduler);
    fl_stopping_resume(scheduler);
    scheduler->round = scheduler->model_round = scheduler->finished_round = durable;
    if (scheduler->finished_before) {
        fl_closing_start(scheduler);
    } else if (scheduler->failure[0] || durable >= scheduler->last_round) {
        start_publishing(scheduler);
    } else {
        if (durable > 0 || scheduler->joined)
            fl_say(&scheduler->machine, "resuming after round %" PRId64, durable);
        fl_scheduler_enter(scheduler, FL_JOINING);
    }
}

/* Going forward. Checkpoints are ordered one at a time, so a slow disk skips some and holds up no round. */

static void advance_checkpoint(fl_scheduler *scheduler) {
    bool settled = scheduler->phase != FL_APPLYING &&
                   (scheduler->phase != FL_DRAINING || scheduler->model_round == scheduler->finished_round);
    if (scheduler->checkpoint == 0 && settled && scheduler->model_round > fl_durable(scheduler)) {
        scheduler->checkpoint = (uint64_t)scheduler->model_round;
        scheduler->servers_stale = true;
    }
    int64_t round = (int64_t)scheduler->checkpoint;
    if (round == 0 || round > scheduler->finished_round || scheduler->disk_task.busy ||
        !fl_stopping_has_saved(scheduler, round))
        return;
    for (uint32_t server = 0; server < scheduler->slicing.servers; server++)
        if (scheduler->servers[server].checkpointed != scheduler->checkpoint)
            return;
    fl_round_record *last = scheduler->disk_records = scheduler->pending;
    while (last->round < round)
        last = last->next;
    scheduler->pending = last->next;
    last->next = NULL;
    fl_text_free(&scheduler->disk_text);
    fl_json_format(&scheduler->disk_text, scheduler->devices);
    if (scheduler->disk_text.failed)
        fl_end(&scheduler->machine, FL_FAILED, "out of memory");
    else
        start_disk_task(scheduler, (fl_durable_round){round, scheduler->generation}, run_commit);
}

static void advance_draining(fl_scheduler *scheduler) {
    if (scheduler->checkpoint != 0 && (int64_t)scheduler->checkpoint <= scheduler->finished_round)
        return;
    if (scheduler->model_round == scheduler->finished_round)
        start_publishing(scheduler);
    else /* the servers hold a model that turned out bad */
        start_recovery(scheduler);
}

static void advance_publishing(fl_scheduler *scheduler, const fl_event *event) {
    if (!scheduler->download || !fl_transfer_step(scheduler->download, &scheduler->machine, event))
        return;
    fl_transfer_stop(&scheduler->download, NULL);
    scheduler->disk_final = !scheduler->failure[0];
    start_disk_task(scheduler, scheduler->history.checkpoints[0], run_publish);
}

static void on_done(fl_scheduler *scheduler, const fl_task *task) {
    if (task->status != FL_OK) { /* the others are not dismissed: they wait for us to come back */
        fl_end(&scheduler->machine, task->status, "%s", task->error.message);
        return;
    }
    if (task->run == run_rewind || task->run == run_commit || task->run == run_publish) {
        scheduler->history = scheduler->disk_history;
        scheduler->fallback = 0;
    }
    if (task->run == run_commit) {
        fl_round_records_free(scheduler->disk_records);
        scheduler->disk_records = NULL;
        scheduler->checkpoint = 0;
    } else if (task->run == run_rewind && scheduler->phase == FL_REWINDING) {
        on_rewound(scheduler);
    } else if (task->run == run_publish && scheduler->phase == FL_PUBLISHING) {
        fl_bytes_drop(&scheduler->model);
        if (scheduler->failure[0])
            fl_append(scheduler->failure, sizeof scheduler->failure,
                      ". The last good model, of round %" PRId64
                      ", is saved; a changed recipe can start from it, with model.weights and a new job_dir",
                      fl_durable(scheduler));
        fl_closing_start(scheduler);
    }
}

void fl_durability_advance(fl_scheduler *scheduler, const fl_event *event) {
    if (event->type == FL_EVENT_DONE)
        on_done(scheduler, event->task);
    if (scheduler->machine.ended)
        return;
    if (scheduler->phase == FL_RESTORING)
        advance_restoring(scheduler);
    if (scheduler->phase >= FL_JOINING && scheduler->phase <= FL_DRAINING)
        advance_checkpoint(scheduler);
    if (scheduler->phase == FL_DRAINING)
        advance_draining(scheduler);
    if (scheduler->phase == FL_PUBLISHING)
        advance_publishing(scheduler, event);
}
