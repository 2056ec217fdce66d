/* Each trainer's way through a phase: download, work, upload, and done or dropped. */
#include "scheduler/state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

fl_seat *fl_seat_of(const fl_scheduler *scheduler, const fl_member *member) {
    return member->seat != 0 ? &scheduler->seats[member->seat - 1] : NULL;
}

bool fl_seat_is_open(const fl_seat *seat) {
    return seat && seat->state < FL_DONE;
}

size_t fl_seats_open(const fl_scheduler *scheduler) {
    return scheduler->seat_count - scheduler->seats_in[FL_DONE] - scheduler->seats_in[FL_DROPPED];
}

uint64_t fl_seat_weight(const fl_scheduler *scheduler, const fl_seat *seat) {
    return fl_recipe_weight(scheduler->recipe, seat->samples);
}

void fl_seat_move(fl_scheduler *scheduler, fl_seat *seat, fl_seat_state state) {
    bool was_told = fl_seat_is_open(seat) && seat->state != FL_WANTS_DOWNLOAD;
    if (seat->credit && state != FL_DOWNLOADING && state != FL_UPLOADING)
        fl_credit_release(scheduler, seat->credit);
    scheduler->seats_in[seat->state]--;
    scheduler->seats_in[state]++;
    seat->state = state;
    seat->since = scheduler->machine.now;
    if (state == FL_DOWNLOADING || state == FL_WORKING) /* so that watchers see it */
        fl_ledger_change(scheduler, seat->trainer);
    if (state <= FL_WANTS_UPLOAD && !seat->queued[state]) {
        fl_seat_queue *queue = &scheduler->queues[state];
        queue->seats[(queue->first + queue->count++) % scheduler->seat_capacity] =
            (uint32_t)(seat - scheduler->seats);
        seat->queued[state] = true;
    }
    if (was_told && !fl_seat_is_open(seat))
        fl_order_trainer(scheduler, seat->trainer);
}

void fl_seat_start(fl_scheduler *scheduler, fl_seat *seat) {
    const fl_member *member = &scheduler->members[seat->trainer];
    bool holds =
        member->held_generation == scheduler->generation && member->held_round == scheduler->model_round;
    bool needs_no_model = holds || (scheduler->task == FL__TASK__TASK_FINISH && member->has_final_model);
    seat->assignment = fl_scheduler_new_id(scheduler);
    free(seat->reason);
    seat->reason = NULL;
    fl_seat_move(scheduler, seat, needs_no_model ? FL_WORKING : FL_WANTS_DOWNLOAD);
    if (needs_no_model)
        fl_order_trainer(scheduler, seat->trainer);
}

static void set_reason(fl_scheduler *scheduler, fl_seat *seat, fl_drop drop, const char *reason) {
    free(seat->reason);
    seat->reason = strdup(reason);
    seat->drop = drop;
    scheduler->roll_changed = true;
    if (!seat->reason)
        fl_end(&scheduler->machine, FL_FAILED, "out of memory");
}

void fl_seat_drop(fl_scheduler *scheduler, fl_seat *seat, fl_drop drop, const char *format, ...) {
    char reason[FL_REASON_BYTES];
    va_list arguments;
    va_start(arguments, format);
    fl_vformat(reason, sizeof reason, format, arguments);
    va_end(arguments);
    set_reason(scheduler, seat, drop, reason);
    fl_ledger_blame(scheduler, seat->trainer, reason);
    if (drop >= FL_DROP_REFUSED)
        scheduler->members[seat->trainer].refused_round = (uint32_t)scheduler->round;
    fl_seat_move(scheduler, seat, FL_DROPPED);
    if (!fl_secrecy_holds(scheduler) || scheduler->task != FL__TASK__TASK_TRAIN)
        fl_say(&scheduler->machine, "round %" PRId64 ": %s trainer %u%s: %s", scheduler->round,
               drop >= FL_DROP_REFUSED ? "refused" : "dropped", seat->trainer,
               scheduler->task == FL__TASK__TASK_EVALUATE ? " from the evaluation" : "", reason);
}

void fl_seat_add(fl_scheduler *scheduler, uint32_t trainer) {
    fl_member *member = &scheduler->members[trainer];
    fl_seat *seat = &scheduler->seats[scheduler->seat_count++];
    *seat =
        (fl_seat){.trainer = trainer, .samples = member->revoked ? 0 : member->samples, .state = FL_DROPPED};
    scheduler->seats_in[FL_DROPPED]++;
    member->seat = (uint32_t)scheduler->seat_count;
    if (member->contact.present && member->spent && scheduler->task == FL__TASK__TASK_TRAIN)
        set_reason(scheduler, seat, FL_DROP_REFUSED, FL_BUDGET_SPENT);
    else if (member->contact.present)
        fl_seat_start(scheduler, seat);
    else if (member->revoked)
        set_reason(scheduler, seat, FL_DROP_REFUSED, "its key is revoked");
    else
        set_reason(scheduler, seat, FL_DROP_ABSENT,
                   member->barred ? "it claims more samples than the job allows" : FL_NOT_CONNECTED);
}

void fl_seats_clear(fl_scheduler *scheduler, Fl__Task task) {
    fl_masking_stop(scheduler);
    for (fl_seat *seat = scheduler->seats; seat < scheduler->seats + scheduler->seat_count; seat++) {
        if (fl_seat_is_open(seat))
            fl_seat_move(scheduler, seat, FL_DROPPED);
        scheduler->members[seat->trainer].seat = 0;
        free(seat->reason);
        free(seat->metrics);
        free(seat->validation);
    }
    for (size_t place = 0; place < FL_MAX_CREDITS; place++)
        if (scheduler->credits[place].id != 0)
            fl_credit_release(scheduler, &scheduler->credits[place]);
    scheduler->seat_count = 0;
    memset(scheduler->seats_in, 0, sizeof scheduler->seats_in);
    for (size_t i = 0; i < FL_COUNT(scheduler->queues); i++)
        scheduler->queues[i].first = scheduler->queues[i].count = 0;
    scheduler->task = task;
}
