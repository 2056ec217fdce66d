/* FedBuff (Nguyen and others, 2022). per_round trainers work at once, and a round is the next
 * strategy.buffer updates to come. The seats that are still at work are carried into the next round.
 *
 * A trainer has at most one seat in a round. So its assignments begin in different rounds, each after the one
 * in which the last was counted, and a record can be named by the round in which its assignment began. */
#include "scheduler/paces/pace.h"

#include <math.h>
#include <string.h>

enum { FRESH_WEIGHT = 1 << 30, GUESSES = 32 };

/* Rounds may wait for downloads for this long in each second that they take otherwise. */
#define WAITING_SHARE 0.25

typedef struct {
    uint32_t kept;            /* the job will never return to one of its records before this */
    uint32_t next, next_from; /* which becomes `next`, once the job cannot return to before `next_from` */
    float download_seconds;   /* that a download may need, by the longest that was cut short; or 0 */
} trainer_notes;

typedef struct {
    uint64_t generation;
    fl_random random;
    bool has_everyone; /* there was nobody left to seat */
    size_t refusals, dropped;
    double earned_until, may_wait; /* seconds */
    double closing_at;             /* FL_NEVER until the round could close */
    int64_t cleared;               /* the last round after which nobody was left at work */
    bool cleared_early;
    trainer_notes trainers[];
} buffering;

static bool is_chosen(const fl_recipe *recipe) {
    return fl_recipe_follows(recipe, "fedbuff");
}

static bool is_candidate(const fl_scheduler *scheduler, const fl_member *member) {
    return member->seat == 0 && (member->revoked || !member->known || member->samples > 0) &&
           member->refused_round != scheduler->round;
}

/* As in any round, the draw is from all ids, whoever is connected. UINT32_MAX if nobody is left. */
static uint32_t draw(const fl_scheduler *scheduler, buffering *self) {
    size_t count = scheduler->member_count;
    size_t id = 0;
    for (size_t tries = 0; scheduler->seat_count < count && tries < GUESSES + count; tries++) {
        id = tries < GUESSES ? fl_random_below(&self->random, count) : (id + 1) % count;
        if (is_candidate(scheduler, &scheduler->members[id]))
            return (uint32_t)id;
    }
    return UINT32_MAX;
}

static size_t count_refusals(const fl_scheduler *scheduler, buffering *self) {
    if (self->dropped != scheduler->seats_in[FL_DROPPED]) {
        self->dropped = scheduler->seats_in[FL_DROPPED];
        self->refusals = 0;
        for (const fl_seat *seat = scheduler->seats; seat < scheduler->seats + scheduler->seat_count; seat++)
            self->refusals += seat->state == FL_DROPPED && seat->drop >= FL_DROP_REFUSED &&
                              !scheduler->members[seat->trainer].revoked;
    }
    return self->refusals;
}

/* After a whole cohort's worth of refusals nobody is replaced, so that a bad model ends the job. */
static void fill_seats(fl_scheduler *scheduler, void *state) {
    buffering *self = state;
    size_t at_once = (size_t)scheduler->recipe->federation.per_round;
    if (count_refusals(scheduler, self) >= at_once)
        return;
    while (!self->has_everyone && fl_seats_open(scheduler) < at_once &&
           !(fl_round_is_full(scheduler) && fl_round_has_enough(scheduler))) {
        uint32_t trainer = draw(scheduler, self);
        self->has_everyone = trainer == UINT32_MAX;
        if (!self->has_everyone)
            fl_seat_add(scheduler, trainer);
    }
}

static void seat(fl_scheduler *scheduler, void *state) {
    buffering *self = state;
    const fl_recipe *recipe = scheduler->recipe;
    if (self->generation != scheduler->generation) {
        if (self->generation != 0)
            memset(self->trainers, 0, scheduler->member_count * sizeof *self->trainers);
        self->generation = scheduler->generation;
        self->earned_until = scheduler->machine.now;
        self->cleared = scheduler->model_round;
    }
    self->random = fl_random_stream((uint64_t)recipe->seed, "fedbuff", (uint64_t)scheduler->redraws,
                                    (uint64_t)scheduler->round);
    self->has_everyone = false;
    self->refusals = self->dropped = 0;
    self->closing_at = FL_NEVER;
    scheduler->wanted = (size_t)recipe->strategy.buffer;
    scheduler->total_weight = (uint64_t)FRESH_WEIGHT * scheduler->wanted;
    scheduler->needed = fl_round_attendance(scheduler);
    fl_seats_bring_back(scheduler);
    fl_credits_review(scheduler); /* updates that came since the last round closed */
    fill_seats(scheduler, self);
}

/* A trainer prunes its records by their names, but one may have counted rounds later than its name says. */
static void assign(fl_scheduler *scheduler, void *state, fl_seat *seat) {
    trainer_notes *notes = &((buffering *)state)->trainers[seat->trainer];
    if (fl_oldest_durable(scheduler) >= notes->next_from) {
        notes->kept = notes->next;
        notes->next = scheduler->members[seat->trainer].state_round;
        notes->next_from = (uint32_t)scheduler->round;
    }
    seat->oldest_round = notes->kept;
}

static uint64_t weigh(fl_scheduler *scheduler, void *state, fl_seat *seat) {
    (void)state;
    seat->staleness = (uint32_t)(scheduler->model_round - seat->model_round);
    double scale = pow(1.0 + seat->staleness, -scheduler->recipe->strategy.staleness_power);
    return (uint64_t)FL_MAX(llround(scale * FRESH_WEIGHT), 1);
}

/* The servers hold one model, so an apply ends every download. A link that is slower than the rounds gets
 * through because the time that they may wait adds up while it is too short to be of use. */
static bool awaits_downloads(fl_scheduler *scheduler, buffering *self) {
    double now = scheduler->machine.now;
    double most = scheduler->recipe->federation.peer_timeout;
    if (self->closing_at == FL_NEVER) {
        self->closing_at = now;
        self->may_wait = FL_MIN(self->may_wait + WAITING_SHARE * (now - self->earned_until), most);
    }
    double deadline = self->closing_at + self->may_wait;
    for (const fl_credit *credit = scheduler->credits;
         now < deadline && credit < scheduler->credits + FL_MAX_CREDITS; credit++) {
        if (credit->seat && !credit->upload &&
            (self->may_wait == most ||
             credit->seat->since + self->trainers[credit->trainer].download_seconds <= deadline)) {
            fl_wake_by(&scheduler->machine, deadline);
            return true;
        }
    }
    return false;
}

static void end_download(fl_scheduler *scheduler, buffering *self, fl_seat *seat) {
    double now = scheduler->machine.now;
    double most = scheduler->recipe->federation.peer_timeout;
    float *seconds = &self->trainers[seat->trainer].download_seconds;
    *seconds = FL_MAX(*seconds, (float)(2 * (now - seat->since)));
    if (now >= self->closing_at + most)
        fl_seat_drop(scheduler, seat, FL_DROP_STALLED, "its download held the round up for %g s", most);
    else
        fl_seat_remove(scheduler, seat);
}

/* `stop` needs rounds that everyone scores, and a trainer at work cannot. So all work is ended, but only when
 * those who began after the last such round are done, or else a slow trainer would never count. If the target
 * seems to be met, that is checked at once, but not twice running. */
static void clear_for_scoring(fl_scheduler *scheduler, buffering *self) {
    if (!fl_stopping_needs_scores(scheduler) || !fl_round_is_scored(scheduler) ||
        self->cleared == scheduler->round)
        return;
    bool early = false;
    for (const fl_seat *seat = scheduler->seats; seat < scheduler->seats + scheduler->seat_count; seat++)
        early |=
            fl_seat_is_open(seat) && seat->state != FL_WANTS_DOWNLOAD && seat->model_round <= self->cleared;
    if (early && (self->cleared_early || !scheduler->stopping.looks_reached))
        return;
    fl_seats_pass_over(scheduler, "everyone was wanted to score the round, for `stop`");
    self->cleared = scheduler->round;
    self->cleared_early = early;
}

static bool close_round(fl_scheduler *scheduler, void *state) {
    buffering *self = state;
    double now = scheduler->machine.now;
    double timeout = scheduler->recipe->federation.round_timeout;
    if (scheduler->round >= scheduler->last_round)
        fl_seats_pass_over(scheduler, "the last round had its updates before this one came");
    clear_for_scoring(scheduler, self);
    if (awaits_downloads(scheduler, self))
        return false;
    for (size_t i = scheduler->seat_count; i-- > 0;) {
        fl_seat *seat = &scheduler->seats[i];
        if (seat->state == FL_WANTS_DOWNLOAD)
            fl_seat_remove(scheduler, seat);
        else if (seat->state == FL_DOWNLOADING)
            end_download(scheduler, self, seat);
        else if (seat->state == FL_WORKING && timeout > 0 && now >= seat->since + timeout)
            fl_seat_drop(scheduler, seat, FL_DROP_STALLED, FL_TOO_LATE, timeout);
    }
    self->may_wait = FL_MAX(self->may_wait - (now - self->closing_at), 0);
    self->earned_until = now;
    fl_seats_arrange(scheduler);
    return true;
}

static json_t *describe(const fl_seat *seat) {
    return json_integer(seat->staleness);
}

/* Half; or all that are downloading on a link that is known to be slower than the round was. */
static size_t spare_scorers(const fl_scheduler *scheduler, const void *state, size_t scorers) {
    const buffering *self = state;
    size_t slow = 0;
    for (const fl_credit *credit = scheduler->credits; credit < scheduler->credits + FL_MAX_CREDITS; credit++)
        slow += credit->seat && credit->seat->task == FL__TASK__TASK_EVALUATE &&
                self->trainers[credit->trainer].download_seconds > scheduler->phase_at - scheduler->round_at;
    return FL_MAX(scorers / 2, slow);
}

const fl_pace fl_pace_fedbuff = {.is_chosen = is_chosen,
                                 .size = sizeof(buffering),
                                 .trainer_size = sizeof(trainer_notes),
                                 .seat = seat,
                                 .advance = fill_seats,
                                 .assign = assign,
                                 .weigh = weigh,
                                 .close = close_round,
                                 .key = "staleness",
                                 .describe = describe,
                                 .spare_scorers = spare_scorers};
