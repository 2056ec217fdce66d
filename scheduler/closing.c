/* The end of a job: trainers fetch the model and leave, then the servers do, and then the scheduler. */
#include "scheduler/state.h"

#include <inttypes.h>

/* How long to stay for roles that are probably gone, or that only need a word. */
enum { BRIEF_SECONDS = 3 };

void fl_halt(fl_scheduler *scheduler, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fl_vformat(scheduler->failure, sizeof scheduler->failure, format, arguments);
    va_end(arguments);
    scheduler->outcome = FL_FAILED;
    fl_seats_clear(scheduler, FL__TASK__TASK_IDLE);
    fl_scheduler_enter(scheduler, FL_DRAINING);
}

void fl_abandon(fl_scheduler *scheduler, fl_status outcome, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fl_vformat(scheduler->failure, sizeof scheduler->failure, format, arguments);
    va_end(arguments);
    scheduler->outcome = outcome;
    fl_closing_start(scheduler);
}

static void dismiss_trainers(fl_scheduler *scheduler) {
    if (scheduler->trainers_dismissed)
        return;
    scheduler->trainers_dismissed = true;
    for (uint32_t id = 0; !scheduler->settings.virtual_trainers && id < scheduler->member_count; id++)
        fl_order_trainer(scheduler, id);
}

void fl_closing_start(fl_scheduler *scheduler) {
    bool failed = scheduler->failure[0] != '\0';
    bool real = !scheduler->settings.virtual_trainers;
    fl_transfer_stop(&scheduler->download, NULL);
    fl_seats_clear(scheduler, failed ? FL__TASK__TASK_IDLE : FL__TASK__TASK_FINISH);
    fl_scheduler_enter(scheduler, FL_CLOSING);
    scheduler->restore_pending = false;
    scheduler->settings.results->epsilon = fl_spending_epsilon(scheduler);
    double timeout = scheduler->recipe->federation.peer_timeout;
    double stay = failed || scheduler->history.closed ? FL_MIN(timeout, BRIEF_SECONDS) : timeout;
    stay = failed ? stay : FL_MAX(stay, scheduler->settings.stay);
    scheduler->closing_until = scheduler->machine.now + (real && (failed || !scheduler->joined) ? stay : 0);
    if (real && !failed)
        fl_say(&scheduler->machine, "all rounds are done, so the trainers fetch the model");
    if (failed) {
        dismiss_trainers(scheduler);
        scheduler->servers_dismissed = true;
    }
    for (uint32_t id = 0; real && !failed && id < scheduler->member_count; id++)
        if (scheduler->members[id].contact.present)
            fl_seat_add(scheduler, id);
}

static fl_status run_close(fl_task *task, fl_error *error) {
    fl_scheduler *scheduler = (fl_scheduler *)task->machine;
    return fl_journal_set_finished(scheduler->settings.journal, scheduler->history.finished, true, error);
}

static void leave(fl_scheduler *scheduler) {
    if (scheduler->failure[0])
        fl_end(&scheduler->machine, scheduler->outcome, "%s", scheduler->failure);
    else if (scheduler->disk_task.run != run_close)
        fl_start_task(&scheduler->machine, &scheduler->disk_task, FL_LANE_DISK, run_close);
    else
        fl_end(&scheduler->machine, FL_OK, "the job is finished, at round %" PRId64, fl_durable(scheduler));
}

void fl_closing_advance(fl_scheduler *scheduler) {
    fl_machine *machine = &scheduler->machine;
    if (scheduler->phase != FL_CLOSING)
        return;
    bool real = !scheduler->settings.virtual_trainers;
    bool late = machine->now >= scheduler->closing_until;
    if (!late)
        fl_wake_by(machine, scheduler->closing_until);
    bool servers_remain = false;
    for (uint32_t id = 0; id < scheduler->slicing.servers; id++) {
        const fl_server_view *server = &scheduler->servers[id];
        bool expected = server->contact.incarnation == 0 && !late;
        servers_remain |= server->contact.present || expected;
        if (server->restore_failed || !(server->contact.present || expected))
            dismiss_trainers(scheduler); /* without the model, which is no longer to be had */
    }
    size_t revoked = json_array_size(scheduler->recipe->federation.revoked);
    bool trainers_remain =
        real && (scheduler->present > 0 || (!late && scheduler->heard + revoked < scheduler->member_count));
    /* A trainer that keeps reporting and never leaves must not keep the job open. */
    const fl_recipe *recipe = scheduler->recipe;
    bool overstayed = machine->now - scheduler->phase_at >
                      FL_MAX(recipe->federation.give_up_after, 10 * recipe->federation.peer_timeout);
    if (!trainers_remain || overstayed) {
        dismiss_trainers(scheduler);
        scheduler->servers_stale |= !scheduler->servers_dismissed;
        scheduler->servers_dismissed = true;
    }
    bool patience_spent = real && (overstayed || (scheduler->failure[0] && late));
    if (((!trainers_remain && !servers_remain) || patience_spent) && !scheduler->disk_task.busy)
        leave(scheduler);
}
