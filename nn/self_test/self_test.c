/* Chooses the cases, and sees them through as many child processes as it takes. */
#include "nn/self_test/case.h"

#include <errno.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* NULL past the last. */
static const fl_test_case *case_at(size_t index) {
    static const fl_case_list *const lists[] = {&fl_image_cases, &fl_layer_cases, &fl_session_cases,
                                                &fl_detector_cases, &fl_model_cases};
    for (size_t i = 0; i < FL_COUNT(lists); index -= lists[i++]->count)
        if (index < lists[i]->count)
            return &lists[i]->cases[index];
    return NULL;
}

/* "gru" matches "gru/long" too. */
static bool matches(fl_patterns patterns, const char *name) {
    for (size_t i = 0; i < patterns.count; i++)
        if (fnmatch(patterns.items[i], name, FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

/* The first wanted case from this index on, or the index past the last. */
static size_t find_wanted(const fl_self_test *test, size_t index) {
    while (case_at(index) && ((test->only.count > 0 && !matches(test->only, case_at(index)->name)) ||
                              matches(test->skipped, case_at(index)->name)))
        index++;
    return index;
}

static fl_status check_patterns(fl_patterns patterns, fl_error *error) {
    for (size_t i = 0; i < patterns.count; i++) {
        fl_suggestion suggestion = {.word = patterns.items[i]};
        size_t index = 0;
        for (; case_at(index) && !matches((fl_patterns){&patterns.items[i], 1}, case_at(index)->name);
             index++)
            fl_suggestion_offer(&suggestion, case_at(index)->name);
        if (!case_at(index))
            return FL_REJECT(error, "no case is named '%s'; try the like of '%s'", patterns.items[i],
                             suggestion.best ? suggestion.best : "model/*");
    }
    return FL_OK;
}

/* What a child writes first. An fl_test_result for each case follows. */
typedef struct {
    fl_status status;
    fl_error error;
    fl_device device;
} greeting;

typedef struct {
    const fl_self_test *test;
    fl_device device; /* without its back end; its name is empty until the first child has chosen */
    size_t next, ran, failed;
} progress;

static bool tell(FILE *pipe, const void *message, size_t size) {
    return fwrite(message, size, 1, pipe) == 1 && fflush(pipe) == 0;
}

static void work(const progress *self, FILE *pipe) {
    const fl_self_test *test = self->test;
    greeting hello = {0};
    hello.status = fl_device_choose(self->device.name[0] ? self->device.name : test->device, 0, &hello.device,
                                    &hello.error);
    bool fit = tell(pipe, &hello, sizeof hello) && hello.status == FL_OK;
    for (size_t i = self->next; fit && case_at(i); i = find_wanted(test, i + 1)) {
        fl_test_result result;
        fl_case_check(case_at(i), &hello.device, test->threads, &result);
        fit = tell(pipe, &result, sizeof result) && !result.error.message[0];
    }
}

static void report(progress *self, const fl_test_result *result) {
    self->ran++;
    self->failed += !result->passed;
    self->next = find_wanted(self->test, self->next + 1);
    if (self->test->on_result)
        self->test->on_result(self->test->context, result);
}

/* Reports the child's results. `*in_case` says whether it ended in the middle of one. */
static fl_status follow(progress *self, FILE *pipe, bool *in_case, fl_error *error) {
    greeting hello;
    if (fread(&hello, sizeof hello, 1, pipe) != 1)
        return FL_FAIL(error, "the self-test crashed as it opened the device");
    if (hello.status != FL_OK) {
        *error = hello.error;
        return self->ran > 0 ? FL_FAILED : hello.status;
    }
    const bool is_first = !self->device.name[0];
    self->device = hello.device;
    self->device.backend = NULL;
    if (is_first && self->test->on_start)
        self->test->on_start(self->test->context, &self->device);
    fl_test_result result = {0};
    while (fread(&result, sizeof result, 1, pipe) == 1)
        report(self, &result);
    *in_case = case_at(self->next) && !result.error.message[0];
    return FL_OK;
}

/* Blames the case that was running, if one was. */
static fl_status account_for(progress *self, int ending, bool in_case, fl_error *error) {
    fl_test_result result = {0};
    if (WIFSIGNALED(ending))
        fl_error_set(&result.error, "its process was ended by signal %d (%s)", WTERMSIG(ending),
                     strsignal(WTERMSIG(ending)));
    else
        fl_error_set(&result.error, "its process exited with status %d", WEXITSTATUS(ending));
    if (!in_case)
        return ending == 0 || self->failed > 0
                   ? FL_OK
                   : FL_FAIL(error, "the cases passed, but %s", result.error.message);
    fl_format(result.name, sizeof result.name, "%s", case_at(self->next)->name);
    report(self, &result);
    return FL_OK;
}

static fl_status run_child(progress *self, fl_error *error) {
    int ends[2];
    if (pipe(ends) != 0)
        return FL_FAIL(error, "cannot make a pipe: %s", strerror(errno));
    fflush(NULL);
    const pid_t child = fork();
    const int fork_error = errno;
    close(ends[child != 0]);
    FILE *stream = fdopen(ends[child == 0], child == 0 ? "w" : "r");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (stream)
            work(self, stream);
        exit(stream ? 0 : 1); /* not _exit, so that the sanitizers look for leaks */
    }
    bool in_case = false;
    fl_status status = child < 0 ? FL_FAIL(error, "cannot start a process: %s", strerror(fork_error))
                       : stream  ? follow(self, stream, &in_case, error)
                                 : FL_NO_MEMORY(error);
    if (stream)
        fclose(stream);
    else
        close(ends[0]);
    int ending = 0;
    if (child > 0)
        waitpid(child, &ending, 0);
    return status == FL_OK ? account_for(self, ending, in_case, error) : status;
}

static fl_status run_here(progress *self, fl_error *error) {
    FL_TRY(fl_device_choose(self->test->device, 0, &self->device, error));
    if (self->test->on_start)
        self->test->on_start(self->test->context, &self->device);
    while (case_at(self->next)) {
        fl_test_result result;
        fl_case_check(case_at(self->next), &self->device, self->test->threads, &result);
        report(self, &result);
    }
    return FL_OK;
}

fl_status fl_self_test_run(const fl_self_test *test, fl_error *error) {
    FL_TRY(check_patterns(test->only, error));
    FL_TRY(check_patterns(test->skipped, error));
    progress self = {.test = test, .next = find_wanted(test, 0)};
    if (!case_at(self.next))
        return FL_REJECT(error, "every case that is wanted is skipped too");
    while (case_at(self.next))
        FL_TRY(test->in_process ? run_here(&self, error) : run_child(&self, error));
    if (self.failed > 0)
        return FL_FAIL(error, "%zu of %zu cases failed on %s", self.failed, self.ran, self.device.name);
    return FL_OK;
}
