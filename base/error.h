/* Errors: a status to branch on, and one message for the user, which callers prefix with their context. */
#ifndef FL_BASE_ERROR_H
#define FL_BASE_ERROR_H

/* The values are the programs' exit statuses. */
typedef enum {
    FL_OK = 0,
    FL_FAILED = 1, /* something went wrong while running */
    FL_INVALID = 2 /* bad usage or input */
} fl_status;

typedef struct {
    char message[1024];
} fl_error;

#define FL_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))
#define FL_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define FL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define FL_MAX(a, b) ((a) > (b) ? (a) : (b))

void fl_error_set(fl_error *error, const char *format, ...) FL_PRINTF(2, 3);

/* Puts "<context>: " before the message. */
void fl_error_prefix(fl_error *error, const char *format, ...) FL_PRINTF(2, 3);

/* Each sets the message and yields its status: `return FL_REJECT(error, "%s is empty", path);`. */
#define FL_FAIL(error, ...) (fl_error_set(error, __VA_ARGS__), FL_FAILED)
#define FL_REJECT(error, ...) (fl_error_set(error, __VA_ARGS__), FL_INVALID)
#define FL_NO_MEMORY(error) FL_FAIL(error, "out of memory")

/* Returns a failure to the caller. For functions that have nothing to clean up. */
#define FL_TRY(call)                                                                                         \
    do {                                                                                                     \
        fl_status fl_try_status = (call);                                                                    \
        if (fl_try_status != FL_OK)                                                                          \
            return fl_try_status;                                                                            \
    } while (0)

#endif
