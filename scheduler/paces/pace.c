/* The table of paces, and the calls that the rest of the scheduler makes on those that hold. */
#include "scheduler/paces/pace.h"

#include <stdlib.h>

static const fl_pace *const paces[] = {&fl_pace_balance, &fl_pace_over_selection, &fl_pace_fedbuff};

struct fl_pacing {
    double scored_for, scoring_until; /* an evaluation, by when it began, and the end of its grace */
    size_t count;
    struct held {
        const fl_pace *pace;
        void *state;
    } held[FL_COUNT(paces)];
};

/* Sets `one` to each pace that holds and has the hook. */
#define EACH_WITH(hook)                                                                                      \
    for (const struct held *one = scheduler->pacing->held;                                                   \
         one < scheduler->pacing->held + scheduler->pacing->count; one++)                                    \
        if (one->pace->hook)

fl_status fl_pace_open(fl_scheduler *scheduler, fl_error *error) {
    fl_pacing *self = scheduler->pacing = calloc(1, sizeof *self);
    if (!self)
        return FL_NO_MEMORY(error);
    self->scored_for = FL_NEVER;
    for (size_t i = 0; i < FL_COUNT(paces); i++) {
        if (!paces[i]->is_chosen(scheduler->recipe))
            continue;
        void *state = calloc(1, 1 + paces[i]->size + scheduler->member_count * paces[i]->trainer_size);
        if (!state)
            return FL_NO_MEMORY(error);
        self->held[self->count++] = (struct held){paces[i], state};
    }
    return FL_OK;
}

void fl_pace_free(fl_pacing *pacing) {
    for (size_t i = 0; pacing && i < pacing->count; i++)
        free(pacing->held[i].state);
    free(pacing);
}

bool fl_pace_seat(fl_scheduler *scheduler) {
    EACH_WITH(seat) {
        one->pace->seat(scheduler, one->state);
        return true;
    }
    return false;
}

void fl_pace_plan(fl_scheduler *scheduler, uint32_t *cohort, size_t count) {
    EACH_WITH(plan) {
        one->pace->plan(scheduler, one->state, cohort, count);
    }
}

void fl_pace_advance(fl_scheduler *scheduler) {
    EACH_WITH(advance) {
        one->pace->advance(scheduler, one->state);
    }
}

void fl_pace_assign(fl_scheduler *scheduler, fl_seat *seat) {
    EACH_WITH(assign) {
        one->pace->assign(scheduler, one->state, seat);
    }
}

bool fl_pace_keeps(fl_scheduler *scheduler, const fl_seat *seat, double seconds) {
    bool kept = true;
    EACH_WITH(keeps) {
        kept &= one->pace->keeps(scheduler, one->state, seat, seconds);
    }
    return kept;
}

uint64_t fl_pace_weigh(fl_scheduler *scheduler, fl_seat *seat) {
    EACH_WITH(weigh) {
        return one->pace->weigh(scheduler, one->state, seat);
    }
    return fl_seat_weight(scheduler, seat);
}

bool fl_pace_close(fl_scheduler *scheduler) {
    EACH_WITH(close) {
        if (!one->pace->close(scheduler, one->state))
            return false;
    }
    return true;
}

bool fl_pace_record(fl_scheduler *scheduler) {
    bool built = true;
    EACH_WITH(describe) {
        json_t *list = json_array();
        for (const fl_seat *seat = scheduler->seats; seat < scheduler->seats + scheduler->seat_count; seat++)
            if (seat->state == FL_DONE)
                built &= json_array_append_new(list, one->pace->describe(seat)) == 0;
        built &= json_object_set_new(scheduler->line, one->pace->key, list) == 0;
    }
    return built;
}

/* A scorer that is only a little behind is worth having, so the spare ones get a tenth as long as the round
 * has taken, or half as long as the evaluation. Virtual trainers share their threads, and none is slow. */
void fl_pace_hurry_scorers(fl_scheduler *scheduler) {
    fl_pacing *self = scheduler->pacing;
    size_t open = fl_seats_open(scheduler);
    if (open == 0 || scheduler->round >= scheduler->last_round || scheduler->settings.virtual_trainers)
        return;
    if (fl_stopping_needs_scores(scheduler) && scheduler->seats == scheduler->all_seats)
        return; /* nobody is carried, so waiting gives figures that `stop` can go by */
    size_t spare = 0;
    EACH_WITH(spare_scorers) {
        spare += one->pace->spare_scorers(scheduler, one->state, open + scheduler->seats_in[FL_DONE]);
    }
    if (open > spare)
        return;
    double now = scheduler->machine.now;
    if (self->scored_for != scheduler->phase_at) {
        self->scored_for = scheduler->phase_at;
        self->scoring_until = now + FL_MAX((now - scheduler->round_at) / 10, (now - scheduler->phase_at) / 2);
    }
    if (now < self->scoring_until)
        fl_wake_by(&scheduler->machine, self->scoring_until);
    else
        fl_seats_pass_over(scheduler, "the others had scored before it");
}
