/* Uses and misuses libflurry as trainers 0 and 1 of a job at once. The job has three rounds and the tensors
 * `w` (F32, 3) and `steps` (I64). It prints "alone" once it has tried what needs no scheduler, and exits 0 if
 * every check held. */
#include <flurry.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define REFUSED(site, call, words)                                                                           \
    CHECK((call) == FLURRY_INVALID && strstr(flurry_error((site)->client), words))

typedef struct {
    flurry_client *client;
    pthread_t user;
    int id, lines, trained, evaluated;
    float w[3];
} site;

static void check(bool holds, const char *text, int line) {
    if (holds)
        return;
    fprintf(stderr, "guest.c:%d: %s\n", line, text);
    _exit(1);
}

static void count_line(const char *line, void *context) {
    site *self = context;
    CHECK(pthread_equal(self->user, pthread_self()) && line[0]);
    self->lines++;
}

static void prepare(site *self, int id) {
    *self = (site){.client = flurry_new(), .user = pthread_self(), .id = id};
    CHECK(flurry_set(self->client, "id", id ? "1" : "0") == FLURRY_OK);
    CHECK(flurry_bind(self->client, "w", "F32", 1, (int64_t[]){3}, self->w) == FLURRY_OK);
    flurry_on_log(self->client, count_line, self);
}

static void join(site *self) {
    const flurry_job *job = NULL;
    const flurry_round *round = NULL;
    REFUSED(self, flurry_set(self->client, "colour", "red"), "no option 'colour'");
    REFUSED(self, flurry_next(self->client, 0, &round), "not connected");
    REFUSED(self, flurry_bind(self->client, "w", "F32", 0, NULL, NULL), "bound twice");
    REFUSED(self, flurry_bind(self->client, "z", "C64", 0, NULL, NULL), "z is C64");
    REFUSED(self, flurry_bind(self->client, "z", "F32", 1, (int64_t[]){-1}, NULL), "negative");
    REFUSED(self, flurry_connect(self->client, 1, 0), "the job's steps is not here");
    CHECK(flurry_open(self->client, &job) == FLURRY_OK && job->trainer == self->id && job->trainers == 2);
    CHECK(job->tensor_count == 2 && !flurry_tensor_at(self->client, 2) && strstr(job->recipe, "\"lr\":0.25"));
    for (size_t i = 0; i < job->tensor_count; i++) {
        const flurry_tensor *one = flurry_tensor_at(self->client, i);
        if (one->kind == FLURRY_COUNTER)
            CHECK(one->bytes == 8 &&
                  flurry_bind(self->client, one->name, one->type, one->rank, one->shape, NULL) == FLURRY_OK);
    }
    REFUSED(self, flurry_save(self->client, "unsaved"), "steps, which was bound without values");
    CHECK(flurry_connect(self->client, self->id ? 30 : 10, 1) == FLURRY_OK && self->lines > 0);
    REFUSED(self, flurry_connect(self->client, 1, 0), "already connected");
    REFUSED(self, flurry_send(self->client), "no task in hand");
}

static void on_alarm(int number) {
    (void)number;
}

static void *interrupt_soon(void *client) {
    usleep(20000);
    flurry_interrupt(client);
    return NULL;
}

static void check_waits(const site *self) {
    const flurry_round *round = NULL;
    pthread_t thread;
    CHECK(flurry_next(self->client, 0, &round) == FLURRY_AGAIN && !round);
    CHECK(flurry_next(self->client, 0.02, &round) == FLURRY_AGAIN);
    CHECK(pthread_create(&thread, NULL, interrupt_soon, self->client) == 0);
    CHECK(flurry_next(self->client, FLURRY_FOREVER, &round) == FLURRY_AGAIN);
    pthread_join(thread, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
    CHECK(flurry_next(self->client, FLURRY_FOREVER, &round) == FLURRY_AGAIN);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void check_fork(const site *self) {
    const flurry_round *round = NULL;
    int status = -1;
    pid_t child = fork();
    if (child == 0) {
        REFUSED(self, flurry_next(self->client, 1, &round), "forked from");
        flurry_fail(self->client, "the child must not speak for its parent");
        flurry_close(self->client);
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void train(site *self, const flurry_round *round) {
    int64_t steps = -1;
    const flurry_round *other = NULL;
    CHECK(round->number == ++self->trained && round->rounds == 3 && !flurry_is_cancelled(self->client));
    REFUSED(self, flurry_next(self->client, 0, &other), "end the last task first");
    REFUSED(self, flurry_read(self->client, "steps", &steps, 4), "takes 8 bytes, not 4");
    REFUSED(self, flurry_read(self->client, "v", &steps, 8), "no tensor v");
    REFUSED(self, flurry_report(self->client, "two\nlines", 1, 1), "printable");
    REFUSED(self, flurry_send(self->client), "steps has not been written");
    CHECK(flurry_read(self->client, "steps", &steps, 8) == FLURRY_OK && steps == 7 * (round->number - 1));
    steps += 7;
    CHECK(flurry_write(self->client, "steps", &steps, 8) == FLURRY_OK);
    self->w[self->id] += 4;
}

static void *take_part(void *context) {
    site *self = context;
    const flurry_round *round = NULL;
    self->user = pthread_self();
    for (;;) {
        CHECK(flurry_next(self->client, FLURRY_FOREVER, &round) == FLURRY_OK);
        CHECK(self->w[0] == (float)self->trained && self->w[1] == 3 * self->w[0] && self->w[2] == 0);
        if (round->task == FLURRY_FINISHED)
            break;
        if (round->task == FLURRY_TRAIN) {
            train(self, round);
        } else {
            REFUSED(self, flurry_write(self->client, "w", self->w, 12), "no training task");
            CHECK(round->number == ++self->evaluated);
        }
        CHECK(flurry_report(self->client, "id", self->id, 1) == FLURRY_OK);
        CHECK(flurry_send(self->client) == FLURRY_OK);
    }
    CHECK(self->trained == 3 && self->evaluated == 3 && round->number == 3);
    flurry_close(self->client);
    return NULL;
}

typedef struct {
    void (*handlers[SIGSYS])(int);
    bool blocked[SIGSYS];
    struct rlimit descriptors;
} habits;

static bool habits_match(habits *known, bool learn) {
    habits now = {0};
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    getrlimit(RLIMIT_NOFILE, &now.descriptors);
    bool same = learn || now.descriptors.rlim_cur == known->descriptors.rlim_cur;
    for (int number = 1; number < SIGSYS; number++) {
        struct sigaction action;
        now.handlers[number] =
            number != SIGALRM && sigaction(number, NULL, &action) == 0 ? action.sa_handler : NULL;
        now.blocked[number] = sigismember(&mask, number);
        same &= learn || (now.handlers[number] == known->handlers[number] &&
                          now.blocked[number] == known->blocked[number]);
    }
    *known = now;
    return same;
}

int main(void) {
    habits before = {0};
    site sites[2];
    site rival;
    pthread_t thread;
    CHECK(setlocale(LC_ALL, "") != NULL);
    getrlimit(RLIMIT_NOFILE, &before.descriptors);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){512, before.descriptors.rlim_max});
    habits_match(&before, true);
    for (int id = 0; id < 2; id++) {
        prepare(&sites[id], id);
        join(&sites[id]);
    }
    prepare(&rival, 1);
    CHECK(flurry_bind(rival.client, "steps", "I64", 0, NULL, NULL) == FLURRY_OK);
    REFUSED(&rival, flurry_connect(rival.client, 1, 0), "already running");
    flurry_close(rival.client);
    check_waits(&sites[0]);
    check_fork(&sites[0]);
    CHECK(habits_match(&before, false));
    printf("alone %.1f\n", 0.5);
    fflush(stdout);
    CHECK(pthread_create(&thread, NULL, take_part, &sites[1]) == 0);
    take_part(&sites[0]);
    pthread_join(thread, NULL);
    CHECK(habits_match(&before, false));
    return 0;
}
