#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>

void fl_error_set(fl_error *error, const char *format, ...) {
    fl_error fresh; /* an argument may be the old message */
    va_list arguments;
    va_start(arguments, format);
    fl_vformat(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);
    *error = fresh;
}

void fl_error_prefix(fl_error *error, const char *format, ...) {
    char context[sizeof error->message / 2];
    va_list arguments;
    va_start(arguments, format);
    fl_vformat(context, sizeof context, format, arguments);
    va_end(arguments);
    fl_error_set(error, "%s: %s", context, error->message);
}
