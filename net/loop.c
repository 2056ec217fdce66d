#include "net/loop.h"

#include "base/text.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

#define STOPPED "stopped by "

typedef struct {
    fl_task *first, *last;
} queue;

typedef struct {
    fl_loop *loop;
    fl_lane lane;
    int index;
    pthread_t thread;
    fl_task *running;
} worker;

struct fl_loop {
    fl_loop_settings settings;
    uv_loop_t uv;
    uv_timer_t timer;
    uv_signal_t signals[2];
    uv_async_t finished_signal, nudge;
    int caught;
    bool stopping;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t work[FL_LANES];
    queue waiting[FL_LANES], finished;
    bool closing;
    size_t worker_count;
    worker workers[];
};

static void push(queue *tasks, fl_task *task) {
    task->next = NULL;
    *(tasks->first ? &tasks->last->next : &tasks->first) = task;
    tasks->last = task;
}

static fl_task *pop(queue *tasks) {
    fl_task *task = tasks->first;
    if (task)
        tasks->first = task->next;
    return task;
}

static void *work(void *argument) {
    worker *self = argument;
    fl_loop *loop = self->loop;
    pthread_mutex_lock(&loop->lock);
    while (!loop->closing) {
        fl_task *task = self->running = pop(&loop->waiting[self->lane]);
        if (!task) {
            pthread_cond_wait(&loop->work[self->lane], &loop->lock);
            continue;
        }
        pthread_mutex_unlock(&loop->lock);
        task->worker = self->index;
        double started_at = fl_now();
        task->status = task->run(task, &task->error);
        task->seconds = fl_now() - started_at;
        pthread_mutex_lock(&loop->lock);
        push(&loop->finished, task);
        uv_async_send(&loop->finished_signal);
    }
    self->running = NULL;
    pthread_mutex_unlock(&loop->lock);
    return NULL;
}

static void on_finished(uv_async_t *handle) {
    fl_loop *loop = handle->data;
    pthread_mutex_lock(&loop->lock);
    queue finished = loop->finished;
    loop->finished.first = NULL;
    pthread_mutex_unlock(&loop->lock);
    for (fl_task *task = pop(&finished); task && !loop->stopping; task = pop(&finished))
        loop->settings.on_done(loop->settings.context, task);
}

static void on_timer(uv_timer_t *handle) {
    fl_loop *loop = handle->data;
    if (!loop->stopping)
        loop->settings.on_timer(loop->settings.context);
}

static void on_nudge(uv_async_t *handle) {
    fl_loop *loop = handle->data;
    if (!loop->stopping)
        loop->settings.on_nudge(loop->settings.context);
}

static void on_signal(uv_signal_t *handle, int number) {
    fl_loop *loop = handle->data;
    if (!loop->stopping)
        loop->caught = number;
    fl_loop_stop(loop);
}

static void ready_process(void) {
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = FL_MAX(descriptors.rlim_cur, FL_MIN(descriptors.rlim_max, 1 << 20));
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* so that a file size limit is an error that we can explain */
#ifdef __GLIBC__
    /* Frames come and go by the megabyte. Reusing them is several times faster than faulting in new pages. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
#endif
}

static bool open_handles(fl_loop *loop) {
    static const int numbers[] = {SIGINT, SIGTERM};
    loop->timer.data = loop->finished_signal.data = loop->nudge.data = loop;
    bool opened = uv_timer_init(&loop->uv, &loop->timer) == 0 &&
                  uv_async_init(&loop->uv, &loop->finished_signal, on_finished) == 0 &&
                  uv_async_init(&loop->uv, &loop->nudge, on_nudge) == 0;
    for (size_t i = 0; opened && !loop->settings.is_guest && i < FL_COUNT(numbers); i++) {
        loop->signals[i].data = loop;
        opened = uv_signal_init(&loop->uv, &loop->signals[i]) == 0 &&
                 uv_signal_start(&loop->signals[i], on_signal, numbers[i]) == 0;
    }
    return opened;
}

static bool start_workers(fl_loop *loop) {
    for (fl_lane lane = 0; lane < FL_LANES; lane++) {
        for (int index = 0; index < loop->settings.threads[lane]; index++) {
            worker *next = &loop->workers[loop->worker_count];
            *next = (worker){.loop = loop, .lane = lane, .index = index};
            if (pthread_create(&next->thread, NULL, work, next) != 0)
                return false;
            loop->worker_count++;
        }
    }
    return true;
}

fl_status fl_loop_new(const fl_loop_settings *settings, fl_loop **loop, fl_error *error) {
    if (!settings->is_guest)
        ready_process();
    size_t threads = 0;
    for (fl_lane lane = 0; lane < FL_LANES; lane++)
        threads += (size_t)settings->threads[lane];
    *loop = NULL;
    fl_loop *made = calloc(1, sizeof *made + threads * sizeof(worker));
    if (!made || uv_loop_init(&made->uv) != 0) {
        free(made);
        return FL_FAIL(error, "cannot start an event loop: out of memory or descriptors");
    }
    made->settings = *settings;
    pthread_mutex_init(&made->lock, NULL);
    for (fl_lane lane = 0; lane < FL_LANES; lane++)
        pthread_cond_init(&made->work[lane], NULL);
    if (!open_handles(made) || !start_workers(made)) {
        fl_loop_free(made);
        return FL_FAIL(error, "cannot start %zu threads: out of memory, threads or descriptors", threads);
    }
    *loop = made;
    return FL_OK;
}

static void close_handle(uv_handle_t *handle, void *unused) {
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

void fl_loop_free(fl_loop *loop) {
    if (!loop)
        return;
    pthread_mutex_lock(&loop->lock);
    loop->closing = loop->stopping = true;
    for (size_t i = 0; i < loop->worker_count; i++)
        if (loop->workers[i].running)
            atomic_store(&loop->workers[i].running->cancelled, true);
    for (fl_lane lane = 0; lane < FL_LANES; lane++)
        pthread_cond_broadcast(&loop->work[lane]);
    pthread_mutex_unlock(&loop->lock);
    for (size_t i = 0; i < loop->worker_count; i++)
        pthread_join(loop->workers[i].thread, NULL);
    uv_walk(&loop->uv, close_handle, NULL);
    while (uv_run(&loop->uv, UV_RUN_DEFAULT) != 0) { /* a pending uv_stop ends the first run early */
    }
    uv_loop_close(&loop->uv);
    if (!loop->settings.is_guest) {
        /* What is left is a few last writes. A second signal must not cut them short. */
        signal(SIGINT, SIG_IGN);
        signal(SIGTERM, SIG_IGN);
    }
    free(loop);
}

uv_loop_t *fl_loop_uv(fl_loop *loop) {
    return &loop->uv;
}

void fl_loop_submit(fl_loop *loop, fl_task *task) {
    pthread_mutex_lock(&loop->lock);
    push(&loop->waiting[task->lane], task);
    pthread_mutex_unlock(&loop->lock);
    pthread_cond_signal(&loop->work[task->lane]);
}

void fl_loop_nudge(fl_loop *loop) {
    uv_async_send(&loop->nudge);
}

void fl_loop_wake_at(fl_loop *loop, double time) {
    if (time == FL_NEVER) {
        uv_timer_stop(&loop->timer);
        return;
    }
    uv_update_time(&loop->uv);
    uv_timer_start(&loop->timer, on_timer, (uint64_t)(FL_MAX(time - fl_now(), 0) * 1000) + 1, 0);
}

fl_status fl_loop_run(fl_loop *loop, fl_error *error) {
    if (!loop->stopping)
        uv_run(&loop->uv, UV_RUN_DEFAULT);
    return loop->caught ? fl_stopped_by(loop->caught, error) : FL_OK;
}

void fl_loop_stop(fl_loop *loop) {
    loop->stopping = true;
    uv_stop(&loop->uv);
}

double fl_now(void) {
    return (double)uv_hrtime() * 1e-9;
}

uint64_t fl_new_incarnation(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

double fl_epoch(void) {
    return (double)fl_new_incarnation() * 1e-9 - fl_now();
}

fl_status fl_stopped_by(int signal_number, fl_error *error) {
    return FL_FAIL(error, STOPPED "%s; the same command resumes the job",
                   signal_number == SIGINT ? "Ctrl-C" : "SIGTERM");
}

bool fl_was_stopped(const fl_error *error) {
    return fl_starts_with(error->message, STOPPED);
}
