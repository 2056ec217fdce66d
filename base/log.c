#include "base/log.h"

#include "base/text.h"

#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char log_name[32] = "flurry";
static char bar[128];
static _Thread_local fl_log_sink diverted;
static _Thread_local void *diverted_context;

void fl_log_name(const char *name) {
    fl_format(log_name, sizeof log_name, "%s", name);
}

/* Another process may have a bar on the same terminal, so every line there starts by erasing. */
static void print_line(char *line) {
    fl_make_printable(line);
    pthread_mutex_lock(&lock);
    fprintf(stderr, "%s%s\n%s", isatty(STDERR_FILENO) ? ERASE_LINE : "", line, bar);
    pthread_mutex_unlock(&lock);
}

void fl_log_divert(fl_log_sink sink, void *context) {
    diverted = sink;
    diverted_context = context;
}

static size_t write_heading(char *line, size_t size) {
    time_t now = time(NULL);
    struct tm local;
    size_t used = strftime(line, size, isatty(STDERR_FILENO) ? "%T " : "%F %T ", localtime_r(&now, &local));
    return used + (size_t)snprintf(line + used, size - used, "%s: ", log_name);
}

void fl_log(const char *format, ...) {
    char line[2048];
    size_t used = diverted ? 0 : write_heading(line, sizeof line);
    va_list arguments;
    va_start(arguments, format);
    fl_vformat(line + used, sizeof line - used, format, arguments);
    va_end(arguments);
    if (diverted) {
        fl_make_printable(line);
        diverted(diverted_context, line);
    } else {
        print_line(line);
    }
}

void fl_log_progress(double fraction, const char *label) {
    enum { WIDTH = 30 };
    if (diverted || !isatty(STDERR_FILENO))
        return;
    pthread_mutex_lock(&lock);
    bar[0] = '\0';
    if (fraction >= 0) {
        int filled = (int)(FL_MIN(fraction, 1) * WIDTH);
        fl_format(bar, sizeof bar, "[%-*.*s] %.46s", WIDTH, filled, "##############################", label);
        fl_make_printable(bar);
    }
    fprintf(stderr, ERASE_LINE "%s", bar);
    pthread_mutex_unlock(&lock);
}

int fl_log_exit(fl_status status, const fl_error *error) {
    if (bar[0])
        fl_log_progress(-1, "");
    if (status == FL_OK && fflush(stdout) != 0) {
        fl_log("error: cannot write the output");
        return FL_FAILED;
    }
    if (status != FL_OK) {
        char line[sizeof error->message + 64];
        fl_format(line, sizeof line, "%s: error: %s", log_name, error->message);
        print_line(line);
    }
    return (int)status;
}
