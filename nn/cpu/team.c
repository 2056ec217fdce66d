#include "nn/cpu/team.h"

#include "nn/cpu/float_mode.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* A part below this many multiply-adds costs more to hand over than to do. */
enum { MIN_PART_COST = 150000 };

/* A waiting thread offers its core to others this many times, which spans the gaps within a step, and then
 * sleeps. */
enum { YIELDS = 200 };

enum { IDLE = 1, OFFERED = 2, TAKEN = 4, DISMISSED = 8 };

typedef struct {
    _Alignas(64) atomic_int state;
    fl_team *team;
    int index;
    pthread_t thread;
} helper;

struct fl_team {
    int threads;     /* the caller and the helpers that started */
    helper *helpers; /* by part; the first is unused */
    fl_task task;
    void *context;
    int parts;
    atomic_int sleepers;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
};

/* Returns the helper's state once it is one of `states`. */
static int await(helper *member, int states) {
    fl_team *team = member->team;
    int state;
    for (int i = 0; i < YIELDS; i++) {
        state = atomic_load(&member->state);
        if (state & states)
            return state;
        sched_yield();
    }
    pthread_mutex_lock(&team->mutex);
    atomic_fetch_add(&team->sleepers, 1);
    for (state = atomic_load(&member->state); !(state & states); state = atomic_load(&member->state))
        pthread_cond_wait(&team->changed, &team->mutex);
    atomic_fetch_sub(&team->sleepers, 1);
    pthread_mutex_unlock(&team->mutex);
    return state;
}

/* Follows a change of state. A sleeper counts itself before its last look, so none is missed. */
static void wake(fl_team *team) {
    if (atomic_load(&team->sleepers) == 0)
        return;
    pthread_mutex_lock(&team->mutex);
    pthread_cond_broadcast(&team->changed);
    pthread_mutex_unlock(&team->mutex);
}

/* Runs the helper's part on this thread, unless another thread has taken it. */
static void try_part(helper *member) {
    fl_team *team = member->team;
    int expected = OFFERED;
    if (!atomic_compare_exchange_strong(&member->state, &expected, TAKEN))
        return;
    team->task(team->context, (fl_part){member->index, team->parts});
    atomic_store(&member->state, IDLE);
    wake(team);
}

static void *serve(void *member) {
    fl_float_mode_enter();
    while (await(member, OFFERED | DISMISSED) == OFFERED)
        try_part(member);
    return NULL;
}

/* Helpers block every signal, which leaves signals to the program's own threads. Returns an errno value. */
static int start_helpers(fl_team *team, int threads) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = 0;
    while (team->threads < threads && !failure) {
        helper *member = &team->helpers[team->threads];
        atomic_init(&member->state, IDLE);
        member->team = team;
        member->index = team->threads;
        failure = pthread_create(&member->thread, NULL, serve, member);
        team->threads += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

fl_status fl_team_new(int threads, fl_team **team, fl_error *error) {
    fl_team *made = malloc(sizeof *made);
    if (!made)
        return FL_NO_MEMORY(error);
    *made = (fl_team){.threads = 1, .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    made->helpers = aligned_alloc(_Alignof(helper), (size_t)threads * sizeof(helper));
    const int failure = made->helpers ? start_helpers(made, threads) : ENOMEM;
    if (failure) {
        fl_team_free(made);
        return FL_FAIL(error, "cannot start %d threads: %s", threads, strerror(failure));
    }
    *team = made;
    return FL_OK;
}

void fl_team_free(fl_team *team) {
    if (!team)
        return;
    for (int i = 1; i < team->threads; i++)
        atomic_store(&team->helpers[i].state, DISMISSED);
    wake(team);
    for (int i = 1; i < team->threads; i++)
        pthread_join(team->helpers[i].thread, NULL);
    pthread_cond_destroy(&team->changed);
    pthread_mutex_destroy(&team->mutex);
    free(team->helpers);
    free(team);
}

int fl_team_parts(const fl_team *team, int64_t items, int64_t cost) {
    const double worthwhile = (double)items * (double)cost / MIN_PART_COST;
    const int most = (int)FL_MIN(FL_MAX(items, 1), team->threads);
    return worthwhile >= most ? most : FL_MAX((int)worthwhile, 1);
}

void fl_team_run(fl_team *team, int parts, fl_task task, void *context) {
    team->task = task;
    team->context = context;
    team->parts = parts;
    for (int i = 1; i < parts; i++)
        atomic_store(&team->helpers[i].state, OFFERED);
    if (parts > 1)
        wake(team);
    task(context, (fl_part){0, parts});
    for (int i = 1; i < parts; i++)
        try_part(&team->helpers[i]);
    for (int i = 1; i < parts; i++)
        await(&team->helpers[i], IDLE);
}

fl_range fl_part_range(fl_part part, int64_t items, int64_t grain) {
    const int64_t grains = (items + grain - 1) / grain;
    const int64_t begin = grains * part.index / part.count, end = grains * (part.index + 1) / part.count;
    return (fl_range){FL_MIN(begin * grain, items), FL_MIN(end * grain, items)};
}
