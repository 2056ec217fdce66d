/* A round's record: its line in metrics.jsonl and in the log, and who took part. */
#include "scheduler/state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Takes the reference to `value`. */
static void put(fl_scheduler *scheduler, const char *key, json_t *value) {
    if (json_object_set_new(scheduler->line, key, value) != 0)
        fl_end(&scheduler->machine, FL_FAILED, "out of memory");
}

static json_t *describe_drop(uint32_t trainer, const char *reason) {
    return json_pack("{s:I, s:s}", "id", (json_int_t)trainer, "reason", reason);
}

/* Adds to a list that a line has only if it is not empty. */
static void list_drop(fl_scheduler *scheduler, const char *key, uint32_t trainer, const char *reason) {
    if (!json_object_get(scheduler->line, key))
        put(scheduler, key, json_array());
    if (json_array_append_new(json_object_get(scheduler->line, key), describe_drop(trainer, reason)) != 0)
        fl_end(&scheduler->machine, FL_FAILED, "out of memory");
}

void fl_record_training(fl_scheduler *scheduler) {
    fl_round_records_free(scheduler->record);
    json_decref(scheduler->line);
    fl_round_record *record = scheduler->record =
        calloc(1, sizeof *record + scheduler->seat_count * sizeof(fl_participant));
    json_t *line = scheduler->line =
        json_pack("{s:I, s:f, s:[], s:[]}", "round", (json_int_t)scheduler->round, "seconds", 0.0, "trainers",
                  "dropped");
    bool built = record && line;
    json_int_t samples = 0;
    for (const fl_seat *seat = scheduler->seats; built && seat < scheduler->seats + scheduler->seat_count;
         seat++) {
        bool counted = seat->state == FL_DONE;
        if (seat->samples > 0)
            record->participants[record->participant_count++] =
                (fl_participant){seat->trainer, seat->samples, counted, seat->staleness};
        if (counted) {
            samples += seat->samples;
            scheduler->members[seat->trainer].turns++;
            scheduler->members[seat->trainer].state_round = (uint32_t)scheduler->round - seat->staleness;
            built =
                json_array_append_new(json_object_get(line, "trainers"), json_integer(seat->trainer)) == 0;
        } else {
            list_drop(scheduler, fl_seat_is_spare(seat) ? "passed_over" : "dropped", seat->trainer,
                      seat->reason);
        }
    }
    if (!built || !fl_pace_record(scheduler)) {
        fl_end(&scheduler->machine, FL_FAILED, "out of memory");
        return;
    }
    record->round = scheduler->round;
    fl_pooled pooled = fl_pool_figures(scheduler);
    fl_ledger_note_phase(scheduler, pooled.figures);
    put(scheduler, "samples", json_integer(samples));
    put(scheduler, "train", pooled.figures);
    json_decref(pooled.by_class);
}

/* False if the model scored, and nowhere finitely. */
static bool record_validation(fl_scheduler *scheduler) {
    fl_pooled pooled = fl_pool_validation(scheduler);
    bool scored = json_object_size(pooled.figures) > 0;
    if (scored) {
        put(scheduler, "validation", json_incref(pooled.figures));
        put(scheduler, "validation_samples", json_integer((json_int_t)FL_MIN(pooled.samples, 0x1p62)));
    }
    json_decref(pooled.figures);
    json_decref(pooled.by_class);
    return scored || pooled.unfit == 0;
}

bool fl_record_evaluation(fl_scheduler *scheduler) {
    bool sound = record_validation(scheduler);
    fl_pooled pooled = fl_pool_figures(scheduler);
    fl_ledger_note_phase(scheduler, pooled.figures);
    bool scored = json_object_size(pooled.figures) > 0;
    if (scored) {
        put(scheduler, "test", json_incref(pooled.figures));
        put(scheduler, "test_samples", json_integer((json_int_t)FL_MIN(pooled.samples, 0x1p62)));
    }
    if (json_object_size(pooled.by_class) > 0)
        put(scheduler, "test_by_class", json_incref(pooled.by_class));
    json_decref(pooled.figures);
    json_decref(pooled.by_class);
    for (const fl_seat *seat = fl_round_asks_everyone(scheduler) ? scheduler->all_seats : scheduler->seats;
         seat < scheduler->seats + scheduler->seat_count; seat++) {
        if (fl_seat_is_carried(scheduler, seat) && !scheduler->members[seat->trainer].has_test)
            continue;
        if (fl_seat_is_open(seat) || fl_seat_is_spare(seat))
            list_drop(scheduler, "test_passed_over", seat->trainer,
                      seat->reason ? seat->reason : "it was training");
        else if (seat->state == FL_DROPPED || seat->flaw)
            list_drop(scheduler, "test_dropped", seat->trainer, seat->flaw ? seat->flaw : seat->reason);
    }
    if (pooled.unfit > 0)
        fl_say(&scheduler->machine,
               "round %" PRId64 ": %zu trainers' test figures are not finite, and are left out",
               scheduler->round, pooled.unfit);
    return scored || (sound && pooled.unfit == 0);
}

static void say_round(fl_scheduler *scheduler, double seconds) {
    char figures[400] = "";
    static const char *const splits[] = {"train", "validation", "test"};
    for (size_t i = 0; i < FL_COUNT(splits); i++) {
        const char *name = NULL;
        json_t *value = NULL;
        json_object_foreach(json_object_get(scheduler->line, splits[i]), name, value) {
            if (i > 0 || strcmp(name, "loss") == 0)
                fl_append(figures, sizeof figures, ", %s %s %.4f", splits[i], name, json_number_value(value));
        }
    }
    if (!isnan(fl_spending_epsilon(scheduler)))
        fl_append(figures, sizeof figures, ", epsilon %.4g", fl_spending_epsilon(scheduler));
    if (fl_secrecy_holds(scheduler)) {
        fl_show_progress(&scheduler->machine, (double)scheduler->round / (double)scheduler->recipe->rounds,
                         "round %" PRId64 " of %" PRId64, scheduler->round, scheduler->recipe->rounds);
        fl_say(&scheduler->machine, "round %" PRId64 "/%" PRId64 ": %.2f s%s", scheduler->round,
               scheduler->recipe->rounds, seconds, figures);
        return;
    }
    size_t counted = json_array_size(json_object_get(scheduler->line, "trainers"));
    size_t dropped = json_array_size(json_object_get(scheduler->line, "dropped")) +
                     json_array_size(json_object_get(scheduler->line, "passed_over"));
    size_t unheard = json_array_size(json_object_get(scheduler->line, "test_passed_over"));
    if (unheard > 0)
        fl_append(figures, sizeof figures, " (scored without %zu trainer%s)", unheard,
                  unheard > 1 ? "s" : "");
    fl_say(&scheduler->machine, "round %" PRId64 "/%" PRId64 ": %zu of %zu trainers, %.2f s%s",
           scheduler->round, scheduler->recipe->rounds, counted, counted + dropped, seconds, figures);
}

void fl_record_finish(fl_scheduler *scheduler) {
    double seconds = scheduler->machine.now - scheduler->round_at;
    put(scheduler, "seconds", json_real(round(seconds * 1e5) / 1e5));
    put(scheduler, "bytes_up", json_integer((json_int_t)scheduler->bytes_up));
    put(scheduler, "bytes_down", json_integer((json_int_t)scheduler->bytes_down));
    if (!fl_spending_record(scheduler))
        fl_end(&scheduler->machine, FL_FAILED, "out of memory");
    say_round(scheduler, seconds);
    fl_stopping_judge(scheduler);
    fl_round_record *record = scheduler->record;
    for (size_t i = 0; i < record->participant_count;
         i++) { /* a round was made without them, so none need wait */
        fl_member *member = &scheduler->members[record->participants[i].trainer];
        member->expected &= record->participants[i].counted || member->contact.present;
    }
    fl_ledger_close_round(scheduler, record);
    fl_json_format(&record->line, scheduler->line);
    fl_text_add(&record->line, "\n", 1);
    if (record->line.failed)
        fl_end(&scheduler->machine, FL_FAILED, "out of memory");
    fl_round_record **last = &scheduler->pending;
    while (*last)
        last = &(*last)->next;
    *last = record;
    scheduler->record = NULL;
}
