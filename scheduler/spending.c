/* Epsilon as it is published, and the end of a job whose budget has run out. */
#include "scheduler/state.h"

#include <inttypes.h>

double fl_spending_epsilon(const fl_scheduler *scheduler) {
    if (!fl_recipe_protects(scheduler->recipe, FL_LEVEL_ANY))
        return NAN;
    return fl_secrecy_holds(scheduler) ? scheduler->secrecy.epsilon : scheduler->ledger.most_epsilon;
}

void fl_spending_note(fl_scheduler *scheduler, uint32_t trainer, double epsilon) {
    if (!fl_recipe_protects(scheduler->recipe, FL_LEVEL_SAMPLE) || !isfinite(epsilon) ||
        epsilon <= scheduler->ledger.entries[trainer].account.epsilon)
        return;
    fl_ledger_change(scheduler, trainer)->epsilon = epsilon;
    scheduler->ledger.most_epsilon = FL_MAX(scheduler->ledger.most_epsilon, epsilon);
}

void fl_spending_mark(fl_scheduler *scheduler, fl_member *member) {
    fl_member_tally(scheduler, member, -1);
    member->spent = true;
    fl_member_tally(scheduler, member, 1);
}

bool fl_spending_record(fl_scheduler *scheduler) {
    double epsilon = fl_spending_epsilon(scheduler);
    if (isnan(epsilon))
        return true;
    if (json_object_set_new(scheduler->line, "epsilon", fl_json_number(epsilon)) != 0)
        return false;
    if (fl_secrecy_holds(scheduler)) {
        static const char *const telling[] = {"trainers", "dropped",    "samples",
                                              "bytes_up", "bytes_down", "test_dropped"};
        for (size_t i = 0; i < FL_COUNT(telling); i++)
            json_object_del(scheduler->line, telling[i]);
        return true;
    }
    json_t *each = json_object();
    bool built = json_object_set_new(scheduler->line, "epsilon_by_trainer", each) == 0;
    for (size_t i = 0; built && i < scheduler->record->participant_count; i++) {
        uint32_t trainer = scheduler->record->participants[i].trainer;
        char id[16];
        fl_format(id, sizeof id, "%u", trainer);
        built =
            json_object_set_new(each, id, json_real(scheduler->ledger.entries[trainer].account.epsilon)) == 0;
    }
    return built;
}

void fl_spending_stop(fl_scheduler *scheduler) {
    double epsilon = fl_spending_epsilon(scheduler);
    if (scheduler->finished_round == 0) {
        fl_abandon(
            scheduler, FL_FAILED,
            "the privacy budget does not cover one round: epsilon %.4g is already spent. Starting over "
            "refunds nothing, since the ledgers stay in the state folders",
            epsilon);
        return;
    }
    fl_say(&scheduler->machine,
           "the privacy budget is spent, at epsilon %.4g, so the job ends after round %" PRId64
           " of %" PRId64,
           epsilon, scheduler->finished_round, scheduler->recipe->rounds);
    scheduler->round = scheduler->last_round = scheduler->finished_round;
    fl_seats_clear(scheduler, FL__TASK__TASK_IDLE);
    fl_scheduler_enter(scheduler, FL_DRAINING);
}
