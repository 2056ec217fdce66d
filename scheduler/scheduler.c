#include "scheduler/state.h"

#include <stdlib.h>
#include <string.h>

void fl_scheduler_enter(fl_scheduler *scheduler, fl_phase phase) {
    scheduler->phase = phase;
    scheduler->phase_at = scheduler->machine.now;
    scheduler->servers_stale = true;
}

/* Ids count up from the start time in nanoseconds, far more slowly than the clock does. Each leaves room for
 * a credit's place. */
uint64_t fl_scheduler_new_id(fl_scheduler *scheduler) {
    return scheduler->next_id += FL_MAX_CREDITS;
}

double fl_scheduler_heartbeat(const fl_scheduler *scheduler) {
    return fl_heartbeat_interval(scheduler->recipe->federation.peer_timeout);
}

fl_transfer *fl_scheduler_fetch_model(fl_scheduler *scheduler, fl_bytes **model) {
    if (!fl_bytes_make_private(model, (size_t)scheduler->slicing.values * sizeof(float))) {
        fl_end(&scheduler->machine, FL_FAILED, "out of memory for the model");
        return NULL;
    }
    fl_transfer_plan plan = {.slicing = scheduler->slicing,
                             .generation = scheduler->generation,
                             .round = scheduler->model_round,
                             .values = *model,
                             .peer_timeout = scheduler->recipe->federation.peer_timeout};
    return fl_transfer_start(&scheduler->machine, &plan);
}

static void take_message(fl_scheduler *scheduler, const fl_event *event) {
    Fl__Message__BodyCase body = event->message->body_case;
    fl_peer peer = event->peer;
    if (peer.kind == FL_TRAINER && peer.id < scheduler->member_count &&
        body == FL__MESSAGE__BODY_TRAINER_REPORT)
        fl_take_trainer_report(scheduler, event);
    else if (peer.kind == FL_SERVER && peer.id < scheduler->slicing.servers &&
             body == FL__MESSAGE__BODY_SERVER_REPORT)
        fl_take_server_report(scheduler, event);
    else if (peer.kind == FL_TRAINER)
        fl_complain(&scheduler->machine,
                    "refused a message from trainer %u: it is not a report from a member", peer.id);
}

static void step(fl_machine *machine, const fl_event *event) {
    fl_scheduler *scheduler = (fl_scheduler *)machine;
    if (scheduler->generation == 0) {
        scheduler->stepped_at = scheduler->secrecy.started_at = machine->now;
        fl_durability_start(scheduler);
    }
    fl_secrecy_blur_counters(scheduler);
    fl_ledger_keep_time(scheduler);
    fl_contacts_sweep(scheduler);
    if (event->type == FL_EVENT_MESSAGE)
        take_message(scheduler, event);
    /* One event can carry the job through several phases, and even back to the same one. */
    static const fl_event nothing_new = {.type = FL_EVENT_TIMER};
    uint64_t ids = 0;
    fl_phase phase = FL_RESTORING;
    do {
        ids = scheduler->next_id;
        phase = scheduler->phase;
        fl_stopping_advance(scheduler, event);
        fl_durability_advance(scheduler, event);
        fl_unmasking_advance(scheduler, event);
        fl_secrecy_advance(scheduler, event);
        event = &nothing_new;
        fl_joining_advance(scheduler);
        fl_round_advance(scheduler);
        fl_waiting_watch(scheduler);
        fl_closing_advance(scheduler);
    } while (!machine->ended && (phase != scheduler->phase || ids != scheduler->next_id));
    fl_credits_grant(scheduler);
    for (uint32_t server = 0; scheduler->servers_stale && server < scheduler->slicing.servers; server++)
        fl_order_server(scheduler, server);
    scheduler->servers_stale = false;
}

static void destroy(fl_machine *machine) {
    fl_scheduler *scheduler = (fl_scheduler *)machine;
    fl_seats_bring_back(scheduler);
    for (size_t i = 0; i < scheduler->seat_count; i++) {
        free(scheduler->seats[i].reason);
        free(scheduler->seats[i].metrics);
        free(scheduler->seats[i].validation);
    }
    fl_ledger_free(scheduler);
    fl_masking_free(scheduler->masking);
    fl_noise_free(scheduler->secrecy.source);
    fl_census_free(scheduler);
    fl_stopping_free(scheduler);
    free(scheduler->krum);
    fl_transfer_stop(&scheduler->download, NULL);
    fl_bytes_release(scheduler->model);
    fl_round_records_free(scheduler->record);
    fl_round_records_free(scheduler->pending);
    fl_round_records_free(scheduler->disk_records);
    fl_text_free(&scheduler->disk_text);
    json_decref(scheduler->line);
    json_decref(scheduler->devices);
    fl_pace_free(scheduler->pacing);
    free(scheduler->queues[0].trainers);
    free(scheduler->queues[1].trainers);
    free(scheduler->all_seats);
    free(scheduler->servers);
    free(scheduler->members);
    free(scheduler);
}

static void enrol_members(fl_scheduler *scheduler) {
    const fl_virtual_trainers *simulated = scheduler->settings.virtual_trainers;
    const json_t *revoked = scheduler->recipe->federation.revoked;
    uint64_t most = (uint64_t)scheduler->recipe->federation.max_samples;
    for (size_t i = 0; i < json_array_size(revoked); i++)
        scheduler->members[json_integer_value(json_array_get(revoked, i))].revoked = true;
    for (uint32_t id = 0; id < scheduler->member_count; id++) {
        fl_member *member = &scheduler->members[id];
        if (simulated && !member->revoked) {
            uint64_t samples = 0;
            uint64_t test_samples = 0;
            simulated->describe(simulated->context, id, &samples, &test_samples);
            member->barred = most > 0 && samples > most;
            member->known = member->contact.present = !member->barred;
            member->samples = member->barred ? 0 : (uint32_t)samples;
            member->has_test = test_samples > 0 || (samples > 0 && scheduler->recipe->data.validation > 0);
        }
        fl_member_tally(scheduler, member, 1);
    }
}

static fl_status prepare(fl_scheduler *scheduler, fl_error *error) {
    scheduler->member_count = scheduler->seat_capacity = (size_t)scheduler->recipe->federation.trainers;
    scheduler->members = calloc(scheduler->member_count, sizeof *scheduler->members);
    scheduler->seats = scheduler->all_seats = calloc(scheduler->seat_capacity, sizeof *scheduler->seats);
    scheduler->servers = calloc(scheduler->slicing.servers, sizeof *scheduler->servers);
    for (size_t i = 0; i < FL_COUNT(scheduler->queues); i++)
        scheduler->queues[i].trainers = calloc(scheduler->seat_capacity, sizeof(uint32_t));
    if (!scheduler->members || !scheduler->seats || !scheduler->servers || !scheduler->queues[0].trainers ||
        !scheduler->queues[1].trainers)
        return FL_NO_MEMORY(error);
    enrol_members(scheduler);
    FL_TRY(fl_pace_open(scheduler, error));
    FL_TRY(fl_ledger_open(scheduler, error));
    FL_TRY(fl_journal_history(scheduler->settings.journal, &scheduler->history, error));
    FL_TRY(fl_secrecy_open(scheduler, error));
    FL_TRY(fl_masking_open(scheduler, error));
    FL_TRY(fl_census_open(scheduler, error));
    FL_TRY(fl_krum_open(scheduler, error));
    FL_TRY(fl_stopping_open(scheduler, error));
    FL_TRY(fl_journal_devices(scheduler->settings.journal, &scheduler->disk_text, error));
    scheduler->devices = json_loadb(scheduler->disk_text.data, scheduler->disk_text.size, 0, NULL);
    return json_is_array(scheduler->devices) ? FL_OK
                                             : FL_FAIL(error, "the journal's list of devices is corrupt");
}

fl_status fl_scheduler_new(const fl_scheduler_settings *settings, fl_machine **machine, fl_error *error) {
    const fl_job *job = settings->job;
    fl_scheduler *scheduler = calloc(1, sizeof *scheduler);
    if (!scheduler)
        return FL_NO_MEMORY(error);
    fl_machine_init(&scheduler->machine, FL_PEER(FL_SCHEDULER, 0), job->id, settings->incarnation, step,
                    destroy);
    scheduler->settings = *settings;
    scheduler->recipe = &job->recipe;
    scheduler->last_round = job->recipe.rounds;
    scheduler->slicing =
        (fl_slicing){job->parts.size, (uint32_t)job->recipe.federation.servers, settings->chunk_values};
    scheduler->next_id = settings->incarnation / FL_MAX_CREDITS * FL_MAX_CREDITS;
    scheduler->enough_at = scheduler->blocked_at = scheduler->short_at = scheduler->awaited_at = FL_NEVER;
    fl_status status = prepare(scheduler, error);
    if (status == FL_OK)
        *machine = &scheduler->machine;
    else
        destroy(&scheduler->machine);
    return status;
}
