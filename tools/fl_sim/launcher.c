#include "tools/fl_sim/launcher.h"

#include "base/log.h"
#include "net/loop.h"
#include "tools/fl_sim/scripts.h"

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

void fl_launcher_close(fl_launcher *self, int which) {
    if (self->descriptors[which] >= 0)
        close(self->descriptors[which]);
    self->descriptors[which] = -1;
}

static void signal_children(fl_launcher *self) {
    for (size_t i = 0; i < self->count; i++) {
        const fl_child *child = &self->children[i];
        if (!child->is_script || self->status != FL_OK)
            fl_child_signal(child, self->next_signal);
        else if (child->pid != 0 && self->next_signal == SIGTERM) /* it may have more to do after the job */
            fl_log("waiting for %s's program to exit", fl_peer_format(child->role).text);
    }
    self->deadline = self->next_signal == SIGKILL ? FL_NEVER : fl_now() + GRACE;
    self->next_signal = SIGKILL;
}

void fl_launcher_fail(fl_launcher *self, fl_status status, const fl_error *why) {
    if (self->status != FL_OK)
        return;
    self->status = status;
    *self->error = *why;
    self->next_signal = SIGTERM;
    signal_children(self);
}

/* Learns from a line of the scheduler's that a trainer has come or gone. */
static void follow_trainer(fl_launcher *self, const char *line) {
    const char *named = strstr(line, "trainer ");
    char *rest = NULL;
    int64_t id = named ? strtoll(named + strlen("trainer "), &rest, 10) : -1;
    int64_t trainers = self->job->recipe.federation.trainers;
    if (id < 0 || id >= trainers)
        return;
    fl_child *child = &self->children[self->count - (size_t)(trainers - id)];
    if (fl_starts_with(rest, " joined")) {
        child->joined = true;
        child->left = false;
    } else if (!self->complete && (strstr(rest, ": it failed: ") || strstr(rest, ": it left"))) {
        child->left = true;
    }
}

static void show_line(fl_launcher *self) {
    self->line[self->line_size] = '\0';
    self->line_size = 0;
    const char *text = strstr(self->line, " scheduler: ");
    if (!text || self->status != FL_OK) /* its last error is read from the file, and reported once */
        return;
    text += strlen(" scheduler: ");
    fl_log("%s", text);
    self->complete |= fl_starts_with(text, "all rounds are done");
    follow_trainer(self, text);
    char *end = NULL;
    int64_t round = fl_starts_with(text, "round ") ? strtoll(text + strlen("round "), &end, 10) : 0;
    if (round > 0 && *end == '/') {
        char label[64];
        fl_format(label, sizeof label, "%" PRId64 " of %" PRId64 " rounds", round, self->job->recipe.rounds);
        fl_log_progress((double)round / (double)self->job->recipe.rounds, label);
    }
}

/* Copies what the scheduler has logged so far to its file, and shows it. */
static void relay_log(fl_launcher *self) {
    char piece[4096];
    ssize_t got = 0;
    while (self->descriptors[LOG_READ] >= 0 &&
           (got = read(self->descriptors[LOG_READ], piece, sizeof piece)) > 0) {
        if (self->descriptors[LOG_FILE] >= 0 && write(self->descriptors[LOG_FILE], piece, (size_t)got) != got)
            fl_launcher_close(self, LOG_FILE);
        for (ssize_t i = 0; i < got; i++) {
            if (piece[i] == '\n')
                show_line(self);
            else if (self->line_size + 1 < sizeof self->line)
                self->line[self->line_size++] = piece[i];
        }
    }
    if (got == 0)
        fl_launcher_close(self, LOG_READ);
}

static void require_joined(fl_launcher *self, const char *when) {
    self->join_by = FL_NEVER;
    for (size_t i = 0; i < self->count; i++) {
        const fl_child *child = &self->children[i];
        if (!child->is_script || child->joined || child->pid == 0)
            continue;
        fl_error why;
        fl_error_set(
            &why,
            "%s had not joined %s: its program must call flurry.rounds or flurry_connect, or needs a "
            "longer federation.join_timeout",
            fl_peer_format(child->role).text, when);
        fl_child_point_at_log(child, self->folder.text, &why);
        fl_launcher_fail(self, FL_FAILED, &why);
    }
}

/* The job can go on without a trainer that crashed, while enough remain. Nothing is started again. */
static void on_failure_of(fl_launcher *self, const fl_child *child, int wait_status) {
    fl_error why;
    fl_child_explain(child, self->folder.text, wait_status, &why);
    int code = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : -1;
    bool absent = child->is_script && !child->joined;
    bool bad_input =
        child->is_script ? absent && (code == FL_INVALID || code == FL_CHILD_NOT_RUN) : code == FL_INVALID;
    if (child->role.kind != FL_SCHEDULER && strstr(why.message, "the scheduler stopped the job"))
        return; /* its own exit follows */
    if (child->is_script && child->joined && self->complete && !child->left) {
        fl_error_set(&self->epilogue, "the job is finished, but then %s", why.message);
    } else if (child->role.kind == FL_TRAINER && !bad_input && !absent &&
               (--self->trainers_left >= self->job->recipe.federation.min_per_round ||
                (child->is_script && self->complete))) {
        fl_log("%s; the job goes on without it", why.message);
    } else {
        if (WIFSIGNALED(wait_status))
            fl_error_set(&why, "%s; the same command resumes the job", why.message);
        fl_launcher_fail(self, bad_input ? FL_INVALID : FL_FAILED, &why);
    }
}

static void on_exit_of(fl_launcher *self, const fl_child *child, int wait_status) {
    relay_log(self);
    bool scheduler_runs = self->children[0].pid != 0;
    if (child->role.kind == FL_SCHEDULER)
        self->deadline = FL_MIN(self->deadline, fl_now() + GRACE);
    if (self->status != FL_OK)
        return;
    bool failed = child->is_script ? wait_status != 0 || !child->joined || child->left || !self->complete
                                   : wait_status != 0 && (scheduler_runs || child->role.kind == FL_SCHEDULER);
    if (failed)
        on_failure_of(self, child, wait_status);
    else if (child->role.kind == FL_SCHEDULER)
        require_joined(self, "when the job ended");
}

static void take_signals(fl_launcher *self) {
    struct signalfd_siginfo caught;
    while (read(self->descriptors[SIGNALS], &caught, sizeof caught) == sizeof caught) {
        if (caught.ssi_signo != SIGCHLD) {
            fl_error why;
            fl_launcher_fail(self, fl_stopped_by((int)caught.ssi_signo, &why), &why);
        }
    }
    int wait_status = 0;
    for (pid_t pid = waitpid(-1, &wait_status, WNOHANG); pid > 0; pid = waitpid(-1, &wait_status, WNOHANG)) {
        for (size_t i = 0; i < self->count; i++) {
            fl_child *child = &self->children[i];
            if (child->pid == pid) {
                child->pid = 0;
                self->running--;
                on_exit_of(self, child, wait_status);
            }
        }
    }
}

void fl_launcher_supervise(fl_launcher *self) {
    enum { LONGEST_WAIT = 86400 };
    while (self->running > 0) {
        struct pollfd watched[] = {{self->descriptors[SIGNALS], POLLIN, 0},
                                   {self->descriptors[LOG_READ], POLLIN, 0}};
        double wait = FL_MIN(FL_MIN(self->deadline, self->join_by) - fl_now(), LONGEST_WAIT);
        poll(watched, FL_COUNT(watched), (int)(FL_MAX(wait, 0) * 1000) + 1);
        relay_log(self);
        take_signals(self);
        if (fl_now() >= self->join_by) {
            char when[48];
            fl_format(when, sizeof when, "after %g s", fl_script_patience(&self->job->recipe));
            require_joined(self, when);
        }
        if (fl_now() >= self->deadline)
            signal_children(self);
    }
    fl_log_progress(-1, "");
}
