#include "datasets/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { MAX_THREADS = 8, CALLS_A_THREAD = 32 };

/* Indices are handed out in order and each is seen through, so the first bad one is always found. */
typedef struct {
    size_t count;
    fl_index_work work;
    void *context;
    atomic_size_t next;
} queue;

typedef struct {
    queue *shared;
    pthread_t thread;
    size_t index; /* that `status` is about */
    fl_status status;
    fl_error error;
} worker;

static void *run(void *context) {
    worker *self = context;
    queue *shared = self->shared;
    while (self->status == FL_OK && (self->index = atomic_fetch_add(&shared->next, 1)) < shared->count)
        self->status = shared->work(shared->context, self->index, &self->error);
    atomic_store(&shared->next, shared->count);
    return NULL;
}

fl_status fl_parallel_each(size_t count, fl_index_work work, void *context, fl_error *error) {
    cpu_set_t cpus;
    size_t wanted = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : 1;
    wanted = FL_MIN(FL_MIN(wanted, MAX_THREADS), count / CALLS_A_THREAD);
    queue shared = {.count = count, .work = work, .context = context};
    worker workers[MAX_THREADS];
    for (size_t i = 0; i < MAX_THREADS; i++)
        workers[i] = (worker){.shared = &shared};
    size_t started = 1;
    while (started < wanted && pthread_create(&workers[started].thread, NULL, run, &workers[started]) == 0)
        started++;
    run(&workers[0]);
    const worker *first = &workers[0];
    for (size_t i = 1; i < started; i++) {
        pthread_join(workers[i].thread, NULL);
        first = workers[i].index < first->index ? &workers[i] : first;
    }
    if (first->status != FL_OK)
        *error = first->error;
    return first->status;
}
