#include "tools/fl_sim/sim.h"

#include "base/log.h"
#include "net/endpoint.h"
#include "net/loop.h"
#include "tools/fl_jobgen/folders.h"
#include "tools/fl_sim/children.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* Seconds that children get to leave by themselves, and then again after SIGTERM. */
enum { GRACE = 5 };

enum { CONFIG_LOCK, RESERVED_PORT, SIGNALS, LOG_READ, LOG_WRITE, LOG_FILE, DESCRIPTORS };

typedef struct {
    const fl_job *job;
    fl_path folder, config;
    int descriptors[DESCRIPTORS];
    fl_child *children;
    size_t count, running;
    int64_t trainers_left;
    char line[2048]; /* of the scheduler's log, so far */
    size_t line_size;
    int next_signal; /* for the children that remain at `deadline` */
    double deadline;
    fl_status status;
    fl_error *error;
} launcher;

static void close_descriptor(launcher *self, int which) {
    if (self->descriptors[which] >= 0)
        close(self->descriptors[which]);
    self->descriptors[which] = -1;
}

static void signal_children(launcher *self) {
    for (size_t i = 0; i < self->count; i++)
        if (self->children[i].pid != 0)
            kill(self->children[i].pid, self->next_signal);
    self->next_signal = SIGKILL;
    self->deadline = fl_now() + GRACE;
}

/* The first failure is the one reported. */
static void fail(launcher *self, fl_status status, const fl_error *why) {
    if (self->status != FL_OK)
        return;
    self->status = status;
    *self->error = *why;
    signal_children(self);
}

static void show_line(launcher *self) {
    self->line[self->line_size] = '\0';
    self->line_size = 0;
    const char *text = strstr(self->line, " scheduler: ");
    if (!text || self->status != FL_OK) /* its last error is read from the file, and reported once */
        return;
    text += strlen(" scheduler: ");
    fl_log("%s", text);
    char *end = NULL;
    int64_t round = fl_starts_with(text, "round ") ? strtoll(text + strlen("round "), &end, 10) : 0;
    if (round > 0 && *end == '/') {
        char label[64];
        fl_format(label, sizeof label, "%" PRId64 " of %" PRId64 " rounds", round, self->job->recipe.rounds);
        fl_log_progress((double)round / (double)self->job->recipe.rounds, label);
    }
}

/* Copies what the scheduler has logged so far to its file, and shows it. */
static void relay_log(launcher *self) {
    char piece[4096];
    ssize_t got = 0;
    while (self->descriptors[LOG_READ] >= 0 &&
           (got = read(self->descriptors[LOG_READ], piece, sizeof piece)) > 0) {
        if (self->descriptors[LOG_FILE] >= 0 && write(self->descriptors[LOG_FILE], piece, (size_t)got) != got)
            close_descriptor(self, LOG_FILE);
        for (ssize_t i = 0; i < got; i++) {
            if (piece[i] == '\n')
                show_line(self);
            else if (self->line_size + 1 < sizeof self->line)
                self->line[self->line_size++] = piece[i];
        }
    }
    if (got == 0)
        close_descriptor(self, LOG_READ);
}

/* The job can go on without a trainer that crashed, while enough remain. Nothing is started again. */
static void on_exit_of(launcher *self, const fl_child *child, int wait_status) {
    bool scheduler_runs = self->children[0].pid != 0;
    if (child->role.kind == FL_SCHEDULER) {
        relay_log(self);
        self->deadline = FL_MIN(self->deadline, fl_now() + GRACE);
    }
    if (wait_status == 0 || self->status != FL_OK || (!scheduler_runs && child->role.kind != FL_SCHEDULER))
        return;
    fl_error why;
    fl_child_explain(child, self->folder.text, wait_status, &why);
    bool bad_input = WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == FL_INVALID;
    if (strstr(why.message, "the scheduler stopped the job"))
        return; /* its own exit follows */
    if (child->role.kind == FL_TRAINER && !bad_input &&
        --self->trainers_left >= self->job->recipe.federation.min_per_round) {
        fl_log("%s; the job goes on without it", why.message);
        return;
    }
    if (WIFSIGNALED(wait_status))
        fl_error_set(&why, "%s; the same command resumes the job", why.message);
    fail(self, bad_input ? FL_INVALID : FL_FAILED, &why);
}

static void take_signals(launcher *self) {
    struct signalfd_siginfo caught;
    while (read(self->descriptors[SIGNALS], &caught, sizeof caught) == sizeof caught) {
        if (caught.ssi_signo != SIGCHLD) {
            fl_error why;
            fail(self, fl_stopped_by((int)caught.ssi_signo, &why), &why);
        }
    }
    int wait_status = 0;
    for (pid_t pid = waitpid(-1, &wait_status, WNOHANG); pid > 0; pid = waitpid(-1, &wait_status, WNOHANG)) {
        for (fl_child *child = self->children; child < self->children + self->count; child++) {
            if (child->pid == pid) {
                child->pid = 0;
                self->running--;
                on_exit_of(self, child, wait_status);
            }
        }
    }
}

static void supervise(launcher *self) {
    while (self->running > 0) {
        struct pollfd watched[] = {{self->descriptors[SIGNALS], POLLIN, 0},
                                   {self->descriptors[LOG_READ], POLLIN, 0}};
        double wait = self->deadline - fl_now();
        poll(watched, FL_COUNT(watched), self->deadline == FL_NEVER ? -1 : (int)(FL_MAX(wait, 0) * 1000) + 1);
        relay_log(self);
        take_signals(self);
        if (fl_now() >= self->deadline)
            signal_children(self);
    }
    fl_log_progress(-1, "");
}

static fl_status open_channels(launcher *self, fl_error *error) {
    sigset_t watched;
    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    sigaddset(&watched, SIGINT);
    sigaddset(&watched, SIGTERM);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* if it was ignored, exit statuses would be lost */
    if (sigprocmask(SIG_BLOCK, &watched, NULL) != 0 ||
        (self->descriptors[SIGNALS] = signalfd(-1, &watched, SFD_NONBLOCK | SFD_CLOEXEC)) < 0 ||
        pipe2(&self->descriptors[LOG_READ], O_CLOEXEC) != 0 ||
        fcntl(self->descriptors[LOG_READ], F_SETFL, O_NONBLOCK) != 0)
        return FL_FAIL(error, "cannot watch child processes: %s", strerror(errno));
    return fl_child_open_log(&(fl_child){.role = FL_PEER(FL_SCHEDULER, 0)}, self->folder.text, "err.log",
                             &self->descriptors[LOG_FILE], error);
}

static fl_status start_children(launcher *self, fl_error *error) {
    static const char *const programs[] = {"fl_scheduler", "fl_server", "fl_trainer"};
    const fl_recipe *recipe = &self->job->recipe;
    fl_address address = recipe->network.scheduler;
    bool chosen = address.port == 0;
    if (chosen)
        FL_TRY(fl_address_reserve(&address, &self->descriptors[RESERVED_PORT], error));
    fl_address_text scheduler = fl_address_format(&address);
    for (size_t i = 0; i < self->count; i++) {
        fl_child *child = &self->children[i];
        child->role = fl_role_at(self->job, i);
        if (child->role.kind == FL_TRAINER && fl_recipe_revokes(recipe, child->role.id))
            continue;
        char id[16];
        fl_format(id, sizeof id, "%u", child->role.id);
        const char *argv[] = {programs[child->role.kind],
                              id,
                              "--config",
                              self->config.text,
                              "--scheduler",
                              scheduler.text,
                              NULL};
        const char *first[] = {argv[0],        "--config", self->config.text, chosen ? "--ep" : NULL,
                               scheduler.text, NULL};
        FL_TRY(fl_child_start(child, self->folder.text, i == 0 ? first : argv,
                              i == 0 ? self->descriptors[LOG_WRITE] : -1, error));
        close_descriptor(self, LOG_WRITE);
        self->running++;
        self->trainers_left += child->role.kind == FL_TRAINER;
    }
    return FL_OK;
}

/* The trainers check their data themselves. This only keeps a plain mistake from moving a run aside. */
static fl_status check_paths(const fl_recipe *recipe, fl_error *error) {
    for (uint32_t id = 0; id < FL_MIN(recipe->federation.trainers, FL_MAX_ROLE_FOLDERS); id++) {
        fl_path path;
        FL_TRY(fl_recipe_expand_id(&path, recipe->data.path, id, error));
        if (!fl_exists(path.text) && !fl_recipe_revokes(recipe, id))
            return FL_REJECT(error,
                             "trainer %u's data, %s, does not exist; run fl_data split, or correct data.path",
                             id, path.text);
    }
    return FL_OK;
}

static fl_status prepare(launcher *self, const fl_sim_request *request, fl_error *error) {
    FL_TRY(check_paths(&self->job->recipe, error));
    FL_TRY(fl_sim_clear_the_way(request, error));
    FL_TRY(fl_job_folder(self->job, &self->folder, error));
    FL_TRY(fl_path_join(&self->config, self->folder.text, "config", error));
    FL_TRY(fl_folder_make(self->config.text, error));
    FL_TRY(fl_folder_lock(self->config.text, &self->descriptors[CONFIG_LOCK], error));
    FL_TRY(fl_role_folders_write(self->job, request->weights, self->config.text, false, NULL, error));
    self->children = calloc(fl_role_count(self->job), sizeof *self->children);
    if (!self->children)
        return FL_NO_MEMORY(error);
    self->count = fl_role_count(self->job);
    return open_channels(self, error);
}

fl_status fl_sim_processes(const fl_sim_request *request, fl_error *error) {
    launcher self = {.job = request->job, .next_signal = SIGTERM, .deadline = FL_NEVER, .error = error};
    for (int which = 0; which < DESCRIPTORS; which++)
        self.descriptors[which] = -1;
    fl_error why;
    fl_status status = prepare(&self, request, &why);
    if (status == FL_OK)
        status = start_children(&self, &why);
    if (status != FL_OK)
        fail(&self, status, &why);
    supervise(&self);
    for (int which = 0; which < DESCRIPTORS; which++)
        close_descriptor(&self, which);
    free(self.children);
    return self.status;
}
