/* Work sized to each trainer's speed, so that a cohort finishes together.
 *
 * A trainer whose speed is not known first takes a short trial, which is timed and thrown away. Trials start
 * together, so the faster trainers are known first, and nobody waits for another's.
 *
 * A shorter update keeps its weight. It is smaller as it is, and a lower weight would discount it twice. */
#include "scheduler/paces/pace.h"

#include <math.h>
#include <stdlib.h>

#define TRIAL_WORK 0.05
#define LEAST_WORK 0.02
#define NEARLY_ALL 0.9 /* more than this is all, so that jitter takes no work from equal trainers */

typedef enum { UNKNOWN, TRIED, MEASURED } knowledge;

typedef struct {
    float seconds; /* for all of the recipe's steps */
    knowledge known;
} timing;

typedef struct {
    double target; /* seconds; FL_NEVER until enough of the cohort are timed */
    size_t timed, ranked;
    timing trainers[];
} balancing;

static bool is_chosen(const fl_recipe *recipe) {
    return recipe->federation.balance_work;
}

/* In proportion to the steps that the recipe gives it. */
static uint64_t load_of(const fl_scheduler *scheduler, uint32_t id) {
    const fl_member *member = &scheduler->members[id];
    if (!fl_member_has_data(member))
        return 0;
    return scheduler->recipe->local.steps >= 0 ? 1 : member->samples;
}

typedef struct {
    float seconds;
    uint64_t load;
} runner;

static int by_seconds(const void *left, const void *right) {
    const runner *a = left;
    const runner *b = right;
    return (a->seconds > b->seconds) - (a->seconds < b->seconds);
}

/* The target is the time by which a fifth of the cohort's load would be done. So a trainer that is quick only
 * because it has little to do takes no work from the rest. Without `cohort`, the seats are it. */
static void aim(fl_scheduler *scheduler, balancing *self, const uint32_t *cohort, size_t count) {
    runner *runners = malloc((count + 1) * sizeof *runners);
    if (!runners) {
        fl_end(&scheduler->machine, FL_FAILED, "out of memory");
        return;
    }
    size_t timed = 0;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t id = cohort ? cohort[i] : scheduler->seats[i].trainer;
        uint64_t load = load_of(scheduler, id);
        total += load;
        if (self->trainers[id].known != UNKNOWN && load > 0)
            runners[timed++] = (runner){self->trainers[id].seconds, load};
    }
    qsort(runners, timed, sizeof *runners, by_seconds);
    self->target = FL_NEVER;
    uint64_t done = 0;
    for (size_t i = 0; i < timed && self->target == FL_NEVER; i++) {
        done += runners[i].load;
        if (5 * done >= total)
            self->target = runners[i].seconds;
    }
    self->timed = self->ranked = timed;
    free(runners);
}

static void plan(fl_scheduler *scheduler, void *state, uint32_t *cohort, size_t count) {
    aim(scheduler, state, cohort, count);
}

static void assign(fl_scheduler *scheduler, void *state, fl_seat *seat) {
    (void)scheduler;
    const balancing *self = state;
    timing time = self->trainers[seat->trainer];
    double work = time.known == UNKNOWN ? TRIAL_WORK : FL_MAX(self->target / time.seconds, LEAST_WORK);
    seat->work = work > NEARLY_ALL ? 1 : round(work * 1000) / 1000;
}

/* Times are smoothed by their geometric mean with the last estimate. A trial's is mostly warming up, so the
 * first real one replaces it. */
static bool keeps(fl_scheduler *scheduler, void *state, const fl_seat *seat, double seconds) {
    balancing *self = state;
    timing *time = &self->trainers[seat->trainer];
    double whole = FL_MAX(seconds, 1e-6) / seat->work;
    bool trial = time->known == UNKNOWN;
    *time = (timing){(float)(time->known == MEASURED ? sqrt(whole * time->seconds) : whole),
                     trial ? TRIED : MEASURED};
    if (trial && ++self->timed > self->ranked + self->ranked / 8) /* not each time, in a large cohort */
        aim(scheduler, self, NULL, scheduler->seat_count);
    return !trial;
}

/* One that is cut off has shown only that it takes at least so long. */
static bool close_round(fl_scheduler *scheduler, void *state) {
    balancing *self = state;
    for (const fl_seat *seat = scheduler->seats; seat < scheduler->seats + scheduler->seat_count; seat++) {
        timing *time = &self->trainers[seat->trainer];
        if (seat->state != FL_WORKING)
            continue;
        double least = FL_MAX(scheduler->machine.now - seat->since, 1e-6) / seat->work;
        if (time->known == UNKNOWN || least > time->seconds)
            *time = (timing){(float)(2 * least), TRIED};
    }
    return true;
}

static json_t *describe(const fl_seat *seat) {
    return json_real(seat->work);
}

const fl_pace fl_pace_balance = {.is_chosen = is_chosen,
                                 .size = sizeof(balancing),
                                 .trainer_size = sizeof(timing),
                                 .plan = plan,
                                 .assign = assign,
                                 .keeps = keeps,
                                 .close = close_round,
                                 .key = "work",
                                 .describe = describe};
