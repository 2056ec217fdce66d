/* The end of a masked round. The survivors sign their list; the servers store their sums, and the journal the
 * seal; only then are shares asked for. Before the seal the round can start again. After it, it can only be
 * finished. */
#include "scheduler/masking.h"

#include <inttypes.h>
#include <stdlib.h>

static bool is_sealed(const fl_scheduler *scheduler) {
    const fl_masking *masking = scheduler->masking;
    return masking && masking->sealing == FL_SEALED &&
           (int64_t)masking->circle.session.round > fl_durable(scheduler);
}

void fl_unmasking_start(fl_scheduler *scheduler) {
    fl_masking *masking = scheduler->masking;
    const fl_respondent *first = NULL;
    for (size_t place = 0; place < masking->count; place++) {
        const fl_respondent *one = &masking->respondents[place];
        if (fl_seat_of(scheduler, &scheduler->members[one->trainer])->state != FL_DONE)
            continue;
        first = first ? first : one;
        if (!fl_bits_equal(&one->binding, &first->binding) || !fl_places_has(&masking->sum.dealers, place)) {
            fl_halt(scheduler,
                    "round %" PRId64 " cannot be unmasked: trainers %u and %u masked their updates for "
                    "different models, or not at all",
                    scheduler->round, first->trainer, one->trainer);
            return;
        }
        masking->sum.binding = one->binding;
        fl_places_add(&masking->sum.survivors, place);
    }
    fl_traffic_ask(scheduler); /* so that the seal has the round's uploads */
    fl_scheduler_enter(scheduler, FL_UNMASKING);
    fl_masking_ask(scheduler, FL__STEP__STEP_SIGN);
}

bool fl_unmasking_resume(fl_scheduler *scheduler) {
    fl_masking *masking = scheduler->masking;
    if (!is_sealed(scheduler))
        return false;
    fl_seats_clear(scheduler, FL__TASK__TASK_TRAIN);
    fl_error error;
    if (fl_seal_restore_round(scheduler, &error) != FL_OK) {
        fl_end(&scheduler->machine, FL_FAILED, "%s", error.message);
        return true;
    }
    fl_say(&scheduler->machine, "round %" PRId64 " has its masked sums, so it is finished and not run again",
           scheduler->round);
    masking->resumed = true;
    for (size_t place = 0; place < masking->circle.count; place++)
        masking->respondents[masking->count++].trainer = masking->circle.adverts[place].trainer;
    fl_scheduler_enter(scheduler, FL_UNMASKING);
    fl_masking_ask(scheduler, FL__STEP__STEP_SIGN);
    return true;
}

/* The survivors, by what they can do for the step that is being asked. */
typedef struct {
    size_t answered, awaited, absent;
} tally;

/* A signature that decides on the seal counts only while its signer is there to follow it with shares. */
static tally count_survivors(const fl_scheduler *scheduler) {
    const fl_masking *masking = scheduler->masking;
    tally count = {0};
    for (const fl_respondent *one = masking->respondents; one < masking->respondents + masking->count;
         one++) {
        bool present = scheduler->members[one->trainer].contact.present;
        bool answered = masking->step == FL__STEP__STEP_SIGN ? one->has_signature : one->shares != NULL;
        if (!fl_masking_involves(scheduler, one))
            continue;
        if (answered && (is_sealed(scheduler) || (present && !one->out)))
            count.answered++;
        else if (!one->out && !scheduler->members[one->trainer].revoked)
            (*(present ? &count.awaited : &count.absent))++;
    }
    return count;
}

static fl_status run_seal(fl_task *task, fl_error *error) {
    fl_scheduler *scheduler = (fl_scheduler *)task->machine;
    return fl_journal_put_seal(scheduler->settings.journal, scheduler->masking->seal.data, error);
}

static bool sums_are_stored(const fl_scheduler *scheduler) {
    for (uint32_t server = 0; server < scheduler->slicing.servers; server++)
        if (scheduler->servers[server].stored_sum != scheduler->attempt)
            return false;
    return true;
}

static void advance_sealing(fl_scheduler *scheduler) {
    fl_masking *masking = scheduler->masking;
    size_t threshold = masking->circle.threshold;
    tally count = count_survivors(scheduler);
    if (count.answered + count.awaited < threshold) {
        fl_say(&scheduler->machine,
               "round %" PRId64 ": too few trainers remain to unmask the sum, so it is thrown away, and the "
               "round starts again",
               scheduler->round);
        fl_round_attempt(scheduler);
        return;
    }
    if (masking->sealing == FL_UNSEALED && scheduler->credit_count == 0) {
        masking->sealing = FL_STORING_SUMS;
        scheduler->servers_stale = true;
    }
    /* Each further signer is one more that can be lost after the seal. */
    if (count.answered < threshold || (count.awaited > 0 && !fl_masking_is_overdue(scheduler)) ||
        masking->sealing != FL_STORING_SUMS || !sums_are_stored(scheduler) || scheduler->disk_task.busy)
        return;
    fl_record_training(scheduler);
    if (!scheduler->machine.ended)
        fl_seal_format(scheduler);
    if (scheduler->machine.ended)
        return;
    masking->sealing = FL_STORING_SEAL;
    fl_start_task(&scheduler->machine, &scheduler->disk_task, FL_LANE_DISK, run_seal);
}

static void open_sum(fl_scheduler *scheduler) {
    fl_masking *masking = scheduler->masking;
    const fl_bits *answers[FL_MAX_MASKED_COHORT];
    for (size_t place = 0; place < masking->count; place++)
        answers[place] = masking->respondents[place].shares;
    fl_error error;
    if (fl_opening_make(&masking->opening, &masking->circle, &masking->sum, answers, &error) == FL_OK)
        fl_scheduler_enter(scheduler, FL_APPLYING);
    else
        fl_halt(scheduler, "round %" PRId64 " cannot be unmasked, since a trainer is faulty: %s",
                scheduler->round, error.message);
}

static void advance_sealed(fl_scheduler *scheduler) {
    fl_masking *masking = scheduler->masking;
    size_t threshold = masking->circle.threshold;
    if (masking->step == FL__STEP__STEP_SIGN && count_survivors(scheduler).answered >= threshold)
        fl_masking_ask(scheduler, FL__STEP__STEP_RELEASE);
    tally count = count_survivors(scheduler);
    bool blocked = count.answered + count.awaited < threshold;
    masking->short_at = blocked ? FL_MIN(masking->short_at, scheduler->machine.now) : FL_NEVER;
    if (count.answered >= threshold)
        open_sum(scheduler);
    else if (count.answered + count.awaited + count.absent < threshold)
        fl_halt(scheduler,
                "round %" PRId64 " cannot be unmasked, since fewer than %zu of its trainers still have their "
                "shares, and " FL_NO_REPLAY ". Start them with the state folders that they had",
                scheduler->round, threshold);
}

void fl_unmasking_advance(fl_scheduler *scheduler, const fl_event *event) {
    fl_masking *masking = scheduler->masking;
    if (!masking || scheduler->machine.ended)
        return;
    if (event->type == FL_EVENT_DONE && event->task->run == run_seal)
        masking->sealing = FL_SEALED;
    if (scheduler->phase != FL_UNMASKING || masking->sealing == FL_STORING_SEAL)
        return;
    if (masking->sealing == FL_SEALED)
        advance_sealed(scheduler);
    else
        advance_sealing(scheduler);
}

double fl_unmasking_blocked_since(const fl_scheduler *scheduler) {
    return scheduler->phase == FL_UNMASKING ? scheduler->masking->short_at : FL_NEVER;
}

void fl_unmasking_order(fl_scheduler *scheduler, Fl__ServerOrder *order, Fl__Checkpoint *sum) {
    fl_masking *masking = scheduler->masking;
    if (!masking || masking->sealing == FL_UNSEALED ||
        (int64_t)masking->circle.session.round <= fl_durable(scheduler))
        return;
    fl__checkpoint__init(sum);
    sum->round = masking->circle.session.round;
    sum->generation = masking->circle.session.id;
    order->masked_sum = sum;
    order->store_sum = masking->sealing != FL_SEALED;
    if (order->counted_weight != 0)
        order->opening =
            (ProtobufCBinaryData){fl_opening_size(masking->circle.count), (uint8_t *)&masking->opening};
}
