/* What trainers and servers tell the scheduler. A trainer's word is never trusted. */
#include "scheduler/state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RESTARTS = 3 };

static void refuse(fl_scheduler *scheduler, const fl_event *event, fl_status status, const char *reason) {
    fl_complain(&scheduler->machine, "refused %s: %s", fl_peer_format(event->peer).text, reason);
    fl_send_refusal(&scheduler->machine, event->peer, event->message->incarnation, status, reason);
}

static bool is_who_it_claims(fl_scheduler *scheduler, const fl_event *event, uint32_t id, uint32_t servers) {
    char reason[200];
    if (id != event->peer.id)
        fl_format(reason, sizeof reason, "it claims id %u, but its key is that of %s", id,
                  fl_peer_format(event->peer).text);
    else if (servers != scheduler->slicing.servers)
        fl_format(reason, sizeof reason,
                  "its folder is for %u servers, but the job now has %u; copy its new folder", servers,
                  scheduler->slicing.servers);
    else
        return true;
    refuse(scheduler, event, FL_INVALID, reason);
    return false;
}

/* Its place in the job's list, from 1; or 0 if the list is full. */
static uint32_t note_device(fl_scheduler *scheduler, const char *reported) {
    char device[FL_DEVICE_BYTES];
    fl_format(device, sizeof device, "%s", reported);
    uint32_t count = (uint32_t)json_array_size(scheduler->devices);
    for (uint32_t i = 0; i < count; i++) {
        const char *known = json_string_value(json_array_get(scheduler->devices, i));
        if (known && strcmp(known, device) == 0)
            return i + 1;
    }
    bool added =
        count < FL_MAX_DEVICES && json_array_append_new(scheduler->devices, fl_json_text(device)) == 0;
    return added ? count + 1 : 0;
}

/* A process declares its sample count once, in its first report. */
static void enrol(fl_scheduler *scheduler, fl_member *member, const Fl__TrainerReport *report) {
    int64_t most = scheduler->recipe->federation.max_samples;
    fl_member_tally(scheduler, member, -1);
    member->barred = report->samples > (uint64_t)(most > 0 ? most : UINT32_MAX);
    member->known = !member->barred;
    member->samples = member->barred ? 0 : (uint32_t)report->samples;
    member->has_test =
        report->test_samples > 0 || (member->samples > 0 && scheduler->recipe->data.validation > 0);
    member->spent = false;
    member->contact.present &= !member->barred;
    fl_member_tally(scheduler, member, 1);
    if (fl_secrecy_holds(scheduler)) /* now, since later only those who are drawn would say */
        note_device(scheduler, report->device);
    fl_seat *seat = fl_seat_of(scheduler, member);
    if (!fl_seat_is_open(seat))
        return;
    if (member->barred)
        fl_seat_drop(scheduler, seat, FL_DROP_ABSENT, "it claims more samples than the job allows");
    else if (seat->task == FL__TASK__TASK_TRAIN && member->samples != seat->samples)
        fl_seat_drop(scheduler, seat, FL_DROP_ABSENT, "it restarted with another shard");
    else if (++seat->restarts > MAX_RESTARTS)
        fl_seat_drop(scheduler, seat, FL_DROP_STALLED, "it restarted %d times", seat->restarts);
    else
        fl_seat_start(scheduler, seat);
}

static void welcome(fl_scheduler *scheduler, fl_member *member, uint32_t id) {
    fl_member_tally(scheduler, member, -1);
    member->contact.present = member->expected = true;
    fl_member_tally(scheduler, member, 1);
    scheduler->roll_changed = true;
    fl_ledger_change(scheduler, id);
    if (member->samples == 0)
        fl_say(&scheduler->machine, "trainer %u joined with an empty shard, so it sits out", id);
    else
        fl_say(&scheduler->machine, "trainer %u joined with %u samples", id, member->samples);
    if (scheduler->task != FL__TASK__TASK_FINISH)
        return;
    if (member->seat == 0)
        fl_seat_add(scheduler, id);
    else
        fl_seat_start(scheduler, fl_seat_of(scheduler, member));
}

static void take_result(fl_scheduler *scheduler, fl_seat *seat, const Fl__TrainerReport *report) {
    bool trained = seat->task == FL__TASK__TASK_TRAIN;
    fl_spending_note(scheduler, seat->trainer, report->epsilon);
    if (trained && report->declined) {
        fl_spending_mark(scheduler, &scheduler->members[seat->trainer]);
        fl_seat_drop(scheduler, seat, FL_DROP_REFUSED, FL_BUDGET_SPENT);
        return;
    }
    if (trained && report->samples != seat->samples) {
        fl_seat_drop(scheduler, seat, FL_DROP_REFUSED,
                     "update claims %" PRIu64 " samples, but the trainer joined with %u", report->samples,
                     seat->samples);
        return;
    }
    /* Only the trainer knows how much of the time it spent waiting for a thread or for a message. */
    double seen = scheduler->machine.now - seat->since;
    double seconds = report->seconds > 0 ? FL_MIN(report->seconds, seen) : seen;
    if (trained && !fl_pace_keeps(scheduler, seat, seconds)) {
        fl_seat_repeat(scheduler, seat);
        return;
    }
    free(seat->metrics);
    seat->metrics = fl_metrics_of_report(report);
    bool validated = !trained && scheduler->recipe->data.validation > 0;
    free(seat->validation);
    seat->validation = validated ? fl_validation_of_report(report) : NULL;
    if (!seat->metrics || (validated && !seat->validation)) {
        fl_end(&scheduler->machine, FL_FAILED, "out of memory");
        return;
    }
    if (!fl_secrecy_holds(scheduler) || scheduler->settings.virtual_trainers)
        fl_ledger_change(scheduler, seat->trainer)->device = note_device(scheduler, report->device);
    if (trained)
        fl_ledger_note_training(scheduler, seat, seconds);
    if (report->warning[0] && !fl_secrecy_holds(scheduler))
        fl_complain(&scheduler->machine, "warning from trainer %u: %.600s", seat->trainer, report->warning);
    fl_seat_move(scheduler, seat, trained ? FL_WANTS_UPLOAD : FL_DONE);
}

static void follow_seat(fl_scheduler *scheduler, fl_seat *seat, const Fl__TrainerReport *report) {
    bool holds =
        report->held_generation == scheduler->generation && (int64_t)report->held_round == seat->model_round;
    if (holds && seat->state == FL_DOWNLOADING)
        fl_seat_move(scheduler, seat, FL_WORKING);
    if (seat->state == FL_WORKING && report->done == seat->assignment &&
        scheduler->task != FL__TASK__TASK_FINISH)
        take_result(scheduler, seat, report);
}

static void take_farewell(fl_scheduler *scheduler, fl_member *member, const Fl__TrainerReport *report) {
    char reason[FL_REASON_BYTES];
    fl_format(reason, sizeof reason, "it failed: %s", report->failure);
    if (member->contact.present)
        fl_member_lose(scheduler, member,
                       report->failure[0]               ? reason
                       : scheduler->phase == FL_CLOSING ? NULL
                                                        : "it left");
}

void fl_take_trainer_report(fl_scheduler *scheduler, const fl_event *event) {
    const Fl__TrainerReport *report = event->message->trainer_report;
    uint32_t id = event->peer.id;
    fl_member *member = &scheduler->members[id];
    if (scheduler->settings.virtual_trainers) {
        fl_masking_take_report(scheduler, id, report->masking);
        if (fl_seat_is_open(fl_seat_of(scheduler, member)) && !report->leaving)
            follow_seat(scheduler, fl_seat_of(scheduler, member), report);
        return;
    }
    if (member->revoked) {
        refuse(scheduler, event, FL_FAILED, "its key is revoked");
        return;
    }
    bool first = member->contact.incarnation == 0;
    if (!is_who_it_claims(scheduler, event, report->id, report->servers))
        return;
    fl_freshness freshness = fl_contact_hear(scheduler, &member->contact, event);
    if (freshness == FL_STALE)
        return;
    scheduler->heard += first;
    member->held_generation = report->held_round <= INT32_MAX ? report->held_generation : 0;
    member->held_round = (uint32_t)report->held_round;
    member->has_final_model =
        report->saved_run == scheduler->history.run && (int64_t)report->saved_round == fl_durable(scheduler);
    if (freshness == FL_NEW_PROCESS)
        enrol(scheduler, member, report);
    fl_spending_note(scheduler, id, report->epsilon);
    if (report->leaving) {
        take_farewell(scheduler, member, report);
        return;
    }
    if (member->barred) {
        char reason[120];
        fl_format(reason, sizeof reason,
                  "it claims %" PRIu64 " samples, more than federation.max_samples allows", report->samples);
        refuse(scheduler, event, FL_FAILED, reason);
        return;
    }
    if (!member->contact.present)
        welcome(scheduler, member, id);
    fl_masking_take_report(scheduler, id, report->masking);
    fl_census_hear(scheduler, id, report);
    if (fl_seat_is_open(fl_seat_of(scheduler, member)))
        follow_seat(scheduler, fl_seat_of(scheduler, member), report);
    if (report->heartbeat)
        fl_order_trainer(scheduler, id);
}

static void take_credit_states(fl_scheduler *scheduler, fl_server_view *server,
                               const Fl__ServerReport *report) {
    memset(server->credits, 0, sizeof server->credits);
    for (size_t i = 0; i < report->n_credits; i++) {
        const Fl__CreditReport *state = report->credits[i];
        size_t place = state->id % FL_MAX_CREDITS;
        server->credits[place] = (fl_credit_view){state->id, state->stage, state->chunks,
                                                  (fl_squares)state->squares_high << 64 | state->squares_low};
        const fl_credit *credit = &scheduler->credits[place];
        if (credit->id == state->id && credit->seat && state->stage >= FL__STAGE__STAGE_REFUSED)
            fl_seat_drop(scheduler, credit->seat,
                         state->stage == FL__STAGE__STAGE_UNFIT ? FL_DROP_UNFIT : FL_DROP_REFUSED, "%s",
                         state->reason);
    }
}

static void take_port(fl_scheduler *scheduler, uint32_t id, uint32_t port) {
    if (scheduler->servers[id].port == port)
        return;
    scheduler->servers[id].port = port;
    int dialled = fl_recipe_server_address(scheduler->recipe, &scheduler->recipe->network.scheduler, id).port;
    if (dialled != 0 && dialled != (int)port)
        fl_say(&scheduler->machine, "note: server %u listens on port %u, but trainers dial port %d", id, port,
               dialled);
    if (dialled != 0)
        return;
    for (uint32_t trainer = 0; trainer < scheduler->member_count; trainer++)
        fl_order_trainer(scheduler, trainer);
}

void fl_take_server_report(fl_scheduler *scheduler, const fl_event *event) {
    const Fl__ServerReport *report = event->message->server_report;
    fl_machine *machine = &scheduler->machine;
    uint32_t id = event->peer.id;
    fl_server_view *server = &scheduler->servers[id];
    if (!is_who_it_claims(scheduler, event, report->id, report->servers))
        return;
    bool known = server->contact.incarnation != 0;
    double silence = machine->now - server->contact.heard_at;
    fl_freshness freshness = fl_contact_hear(scheduler, &server->contact, event);
    if (freshness == FL_STALE)
        return;
    if (report->failure[0])
        fl_say(machine, "server %u failed: %s", id, report->failure);
    else if (!report->leaving && (freshness == FL_NEW_PROCESS || !server->contact.present) &&
             !scheduler->settings.virtual_trainers)
        fl_say(machine, "server %u %s", id, known ? "is back" : "joined");
    server->contact.present = !report->leaving;
    if (report->leaving)
        return;
    if (silence > 2.5 * fl_scheduler_heartbeat(scheduler))
        fl_credits_excuse_delay(scheduler);
    server->generation = report->generation;
    server->model_round = (int64_t)FL_MIN(report->model_round, INT32_MAX);
    server->checkpointed = report->checkpointed;
    server->stored_sum = report->stored_sum;
    server->restore_failed = report->generation == scheduler->generation && report->restore_failure[0];
    if (server->restore_failed)
        fl_format(scheduler->restore_failure, sizeof scheduler->restore_failure, "server %u: %s", id,
                  report->restore_failure);
    take_port(scheduler, id, report->port);
    if (freshness == FL_NEW_PROCESS && known)
        fl_recover(scheduler);
    fl_traffic_take_report(scheduler, server, report);
    take_credit_states(scheduler, server, report);
    fl_credits_review(scheduler);
    fl_krum_hear(scheduler, event);
    if (report->heartbeat)
        fl_order_server(scheduler, id);
}
