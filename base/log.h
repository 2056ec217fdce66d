/* Logs and progress on stderr, for programs and shells. Libraries and state machines do not print. */
#ifndef FL_BASE_LOG_H
#define FL_BASE_LOG_H

#include "base/error.h"

/* The name that starts each line, such as "trainer 3". Set it before other threads start. */
void fl_log_name(const char *name);

/* One line, with the time; in a file, the date too. Control characters are replaced. Thread-safe. */
void fl_log(const char *format, ...) FL_PRINTF(1, 2);

/* Sends this thread's lines, without time or name, to `sink` and not to stderr, until it is set to NULL. */
typedef void (*fl_log_sink)(void *context, const char *line);
void fl_log_divert(fl_log_sink sink, void *context);

/* On a terminal, a bar that stays below the log; elsewhere nothing. A negative fraction removes it. */
void fl_log_progress(double fraction, const char *label);

/* What `main` returns: prints the message of a failure, and gives the exit status. */
int fl_log_exit(fl_status status, const fl_error *error);

#endif
