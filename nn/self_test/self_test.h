/* Runs every operation, and a few steps of each built-in model, on a device and on plainer CPU kernels, and
 * compares what they compute: a GPU with the portable kernels, and the CPU with the reference ones. */
#ifndef FL_NN_SELF_TEST_SELF_TEST_H
#define FL_NN_SELF_TEST_SELF_TEST_H

#include "base/text.h"
#include "nn/device.h"

/* The ways in which a case is run. The CPU has only the first two. */
typedef enum {
    FL_MODE_DETERMINISTIC,
    FL_MODE_REPEAT, /* the same again, which must give the same bits */
    FL_MODE_FREE,   /* with any algorithm */
    FL_MODE_TF32,   /* with any algorithm, and TF32 */
    FL_MODE_COUNT
} fl_test_mode;

extern const char *const fl_test_mode_names[FL_MODE_COUNT];

typedef struct {
    bool ran, passed;
    int draws;                /* of weights and samples that it took */
    double difference, limit; /* the norm of the difference over the expected norm; infinite for NaN */
    char worst[320];          /* what has that difference, such as "the change in fc1.weight" */
    char first[320];          /* the earliest thing that is past the limit */
    int misses, compared;
} fl_comparison;

typedef struct {
    char name[64];
    bool passed;
    double seconds;
    fl_comparison modes[FL_MODE_COUNT];
    fl_error error; /* empty, unless the case could not be run to its end */
} fl_test_result;

/* Shell patterns for the names of cases. */
typedef struct {
    const char *const *items;
    size_t count;
} fl_patterns;

typedef struct {
    const char *device;
    int threads;
    bool in_process;           /* for debuggers: start no child */
    fl_patterns only, skipped; /* with none in `only`, every case is wanted */

    /* The first is called once, and the second as each case ends. Both may be NULL. */
    void (*on_start)(void *context, const fl_device *device);
    void (*on_result)(void *context, const fl_test_result *result);
    void *context;
} fl_self_test;

/* Fails, after running them all, if any case does. Cases run in a child process, which is replaced after an
 * error, since one bad access spoils a CUDA process for good. So call it before any thread or GPU is used. */
fl_status fl_self_test_run(const fl_self_test *test, fl_error *error);

/* The CPU path that the device is compared with. */
const char *fl_self_test_standard(const fl_device *device);

/* Callbacks that write a table to `stream`, a FILE. */
void fl_self_test_print_heading(void *stream, const fl_device *device);
void fl_self_test_print_row(void *stream, const fl_test_result *result);

#endif
