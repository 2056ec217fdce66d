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
    size_t cohort, timed, ranked;
    timing trainers[];
} balancing;

static bool is_chosen(const fl_recipe *recipe) {
    return recipe->federation.balance_work;
}

static int ascending(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/* The target is the time of the fastest trainer that is not among the fastest fifth, or of three or more the
 * very fastest. So a few that only seem fast take no work from the rest. Without `cohort`, the seats are it.
 */
static void aim(fl_scheduler *scheduler, balancing *self, const uint32_t *cohort, size_t count) {
    float *seconds = malloc((count + 1) * sizeof *seconds);
    if (!seconds) {
        fl_end(&scheduler->machine, FL_FAILED, "out of memory");
        return;
    }
    size_t timed = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t id = cohort ? cohort[i] : scheduler->seats[i].trainer;
        if (self->trainers[id].known != UNKNOWN && fl_member_has_data(&scheduler->members[id]))
            seconds[timed++] = self->trainers[id].seconds;
    }
    qsort(seconds, timed, sizeof *seconds, ascending);
    size_t ignored = self->cohort < 3 ? 0 : FL_MAX(self->cohort / 5, 1);
    self->target = timed > ignored ? seconds[ignored] : FL_NEVER;
    self->timed = self->ranked = timed;
    free(seconds);
}

static void plan(fl_scheduler *scheduler, void *state, uint32_t *cohort, size_t count) {
    balancing *self = state;
    self->cohort = 0;
    for (size_t i = 0; i < count; i++)
        self->cohort += fl_member_has_data(&scheduler->members[cohort[i]]);
    aim(scheduler, self, cohort, count);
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
