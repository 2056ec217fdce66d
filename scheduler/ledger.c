/* Figures for those who watch: each trainer's account, and where a round's time goes. No decision rests on
 * them. */
#include "base/figure.h"
#include "scheduler/state.h"

#include <stdlib.h>
#include <string.h>

/* Opens the account if need be. Past FL_VIEW_TRAINERS, it takes the place of the one listed longest. */
static fl_ledger_entry *list(fl_ledger *ledger, uint32_t trainer) {
    fl_ledger_entry *entry = &ledger->entries[trainer];
    if (!entry->opened)
        *entry = (fl_ledger_entry){fl_account_empty(trainer), .opened = true};
    if (!entry->listed) {
        uint32_t *place = &ledger->listed[ledger->listings % FL_VIEW_TRAINERS];
        if (ledger->listings++ >= FL_VIEW_TRAINERS)
            ledger->entries[*place].listed = false;
        *place = trainer;
        entry->listed = true;
    }
    return entry;
}

fl_account fl_account_empty(uint32_t trainer) {
    return (fl_account){.trainer = trainer, .seconds = NAN, .speed = NAN, .loss = NAN, .score = NAN};
}

fl_account *fl_ledger_change(fl_scheduler *scheduler, uint32_t trainer) {
    if (fl_secrecy_holds(scheduler))
        return &scheduler->ledger.unkept;
    fl_ledger_entry *entry = list(&scheduler->ledger, trainer);
    if (!entry->changed)
        fl_text_add(&scheduler->ledger.changed, &trainer, sizeof trainer);
    entry->changed = true;
    return &entry->account;
}

static void load_account(void *context, fl_account account) {
    fl_scheduler *scheduler = context;
    if (account.trainer >= scheduler->member_count) {
        fl_bytes_release(account.reason);
        return;
    }
    uint64_t values = (uint64_t)scheduler->slicing.values;
    account.bytes_up += account.uploads * values * fl_recipe_update_width(scheduler->recipe);
    account.bytes_down += account.downloads * values * sizeof(float);
    account.uploads = account.downloads = 0;
    list(&scheduler->ledger, account.trainer)->account = account;
    scheduler->ledger.most_epsilon = FL_MAX(scheduler->ledger.most_epsilon, account.epsilon);
    scheduler->members[account.trainer].turns = account.turns; /* until the journal's participants are read */
}

fl_status fl_ledger_open(fl_scheduler *scheduler, fl_error *error) {
    scheduler->ledger.entries = calloc(scheduler->member_count, sizeof *scheduler->ledger.entries);
    if (!scheduler->ledger.entries)
        return FL_NO_MEMORY(error);
    return fl_journal_each_account(scheduler->settings.journal, load_account, scheduler, error);
}

void fl_ledger_free(fl_scheduler *scheduler) {
    for (size_t id = 0; scheduler->ledger.entries && id < scheduler->member_count; id++)
        fl_bytes_release(scheduler->ledger.entries[id].account.reason);
    fl_bytes_release(scheduler->ledger.unkept.reason);
    free(scheduler->ledger.entries);
    fl_text_free(&scheduler->ledger.changed);
}

void fl_ledger_blame(fl_scheduler *scheduler, uint32_t trainer, const char *reason) {
    fl_account *account = fl_ledger_change(scheduler, trainer);
    fl_bytes_release(account->reason);
    account->reason = fl_bytes_copy(reason, strlen(reason) + 1);
    account->reason_round = (uint32_t)scheduler->round;
}

static const fl_metric *find_metric(const fl_metrics *metrics, const char *name) {
    for (size_t i = 0; metrics && name && i < metrics->count; i++)
        if (strcmp(fl_figure_name(metrics->items[i].name), name) == 0)
            return &metrics->items[i];
    return NULL;
}

static float mean_of(const fl_metric *metric) {
    return metric ? (float)fl_figure_value(metric->name, metric->sum, metric->count) : NAN;
}

void fl_ledger_note_training(fl_scheduler *scheduler, const fl_seat *seat, double seconds) {
    fl_account *account = fl_ledger_change(scheduler, seat->trainer);
    const fl_metric *loss = find_metric(seat->metrics, "loss");
    double samples = loss ? loss->count : scheduler->recipe->local.steps == 0 ? 0 : seat->samples;
    account->seconds = (float)seconds;
    account->speed = seconds > 0 ? (float)(samples / seconds) : NAN;
    account->loss = mean_of(loss);
}

const char *fl_leading_figure(const json_t *figures) {
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)figures, name, value) {
        if (strcmp(name, "loss") != 0)
            return name;
    }
    return json_object_size(figures) > 0 ? "loss" : NULL;
}

void fl_ledger_note_phase(fl_scheduler *scheduler, const json_t *figures) {
    bool trained = scheduler->task == FL__TASK__TASK_TRAIN;
    const char *leading = fl_leading_figure(figures);
    for (const fl_seat *seat = scheduler->seats; seat < scheduler->seats + scheduler->seat_count; seat++) {
        if (fl_seat_is_spare(seat))
            continue;
        fl_account *account = fl_ledger_change(scheduler, seat->trainer);
        /* One that is still away keeps the reason for which it went. */
        if (seat->state == FL_DROPPED && !account->reason && seat->reason)
            fl_ledger_blame(scheduler, seat->trainer, seat->reason);
        else if (seat->flaw && !trained)
            fl_ledger_blame(scheduler, seat->trainer, seat->flaw);
        if (trained)
            account->drops += seat->state == FL_DROPPED;
        else if (seat->state == FL_DONE)
            account->score = mean_of(find_metric(seat->metrics, leading));
    }
}

void fl_ledger_close_round(fl_scheduler *scheduler, fl_round_record *record) {
    fl_ledger *ledger = &scheduler->ledger;
    record->timing.ended_at = scheduler->settings.epoch + scheduler->machine.now;
    memcpy(record->timing.seconds, ledger->seconds, sizeof ledger->seconds);
    for (int i = 0; fl_secrecy_holds(scheduler) && i < FL_ACTIVITIES;
         i++) /* the shares tell how many worked */
        record->timing.seconds[i] = NAN;
    size_t count = ledger->changed.size / sizeof(uint32_t);
    record->accounts = malloc((count + 1) * sizeof *record->accounts);
    if (!record->accounts || ledger->changed.failed) {
        fl_end(&scheduler->machine, FL_FAILED, "out of memory");
        return;
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t trainer = ((const uint32_t *)ledger->changed.data)[i];
        fl_ledger_entry *entry = &ledger->entries[trainer];
        entry->changed = false;
        entry->account.samples = scheduler->members[trainer].samples;
        entry->account.turns = scheduler->members[trainer].turns;
        fl_bytes_retain(entry->account.reason);
        record->accounts[record->account_count++] = entry->account;
    }
    ledger->changed.size = 0;
}

/* Each moment is shared out by what the phase's trainers are doing in it. A real trainer that is queued, or
 * done before the rest, is waiting; a virtual one does not exist then. */
void fl_ledger_keep_time(fl_scheduler *scheduler) {
    double *spent = scheduler->ledger.seconds;
    double passed = scheduler->machine.now - scheduler->stepped_at;
    const size_t *in = scheduler->seats_in;
    size_t active = in[FL_DOWNLOADING] + in[FL_WORKING] + in[FL_UPLOADING];
    bool aggregating = scheduler->phase == FL_UNMASKING || scheduler->phase == FL_APPLYING;
    if (!fl_servers_present(scheduler) || (active == 0 && !aggregating)) {
        spent[FL_ACTIVITY_WAITING] += passed;
    } else if (aggregating) {
        spent[FL_ACTIVITY_AGGREGATE] += passed;
    } else {
        size_t idle =
            scheduler->settings.virtual_trainers ? 0 : scheduler->seat_count - in[FL_DROPPED] - active;
        double share = passed / (double)(active + idle);
        spent[FL_ACTIVITY_DOWNLOAD] += share * (double)in[FL_DOWNLOADING];
        spent[scheduler->phase == FL_TRAINING ? FL_ACTIVITY_TRAIN : FL_ACTIVITY_EVALUATE] +=
            share * (double)in[FL_WORKING];
        spent[FL_ACTIVITY_UPLOAD] += share * (double)in[FL_UPLOADING];
        spent[FL_ACTIVITY_WAITING] += share * (double)idle;
    }
}
