/* libflurry: takes part in a Flurry job with your own model and training code.
 *
 *     flurry_client *client = flurry_new();
 *     flurry_bind(client, "weight", "F32", 1, &count, weight);
 *     flurry_connect(client, samples, 0);
 *     const flurry_round *round;
 *     while (flurry_next(client, FLURRY_FOREVER, &round) == FLURRY_OK && round->task != FLURRY_FINISHED) {
 *         train(weight);
 *         flurry_send(client);
 *     }
 *     flurry_close(client);
 *
 * Heartbeats and transfers run on the library's own threads, which block all signals. It never exits, prints
 * or installs a signal handler. A process may have several clients, each used by one thread at a time. In the
 * child of a fork, the parent's clients hold no lock, port or link, and their calls fail.
 *
 * Structs are made only by the library, so that later releases can add to their ends. Strings are UTF-8, and
 * those passed in are copied. */
#ifndef FLURRY_H
#define FLURRY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FLURRY_API __attribute__((visibility("default")))

typedef struct flurry_client flurry_client;

/* The first three are the exit statuses of Flurry's own programs. */
typedef enum {
    FLURRY_OK = 0,
    FLURRY_FAILED = 1,  /* something went wrong while running */
    FLURRY_INVALID = 2, /* bad usage or input */
    FLURRY_AGAIN = 3    /* a wait timed out or was interrupted; nothing is wrong */
} flurry_status;

/* Such as "0.1.0". */
FLURRY_API const char *flurry_version(void);

/* Setting up ----------------------------------------------------------------------------------------------
 */

/* NULL if out of memory. */
FLURRY_API flurry_client *flurry_new(void);

/* Why the last call failed. The text lasts until the next call. */
FLURRY_API const char *flurry_error(const flurry_client *client);

/* Sets an option, before the client is opened. NULL restores its default.
 *
 *   id         The trainer's id. Default: $FLURRY_TRAINER_ID, or that of the folder if it is a trainer's own.
 *   config     The trainer's folder, or its parent. Default: $FLURRY_CONFIG, or fl_job_config.
 *   state      Where to keep state. Default: $FLURRY_STATE, or job_dir/state/trainer<id>.
 *   scheduler  HOST:PORT. Default: $FLURRY_SCHEDULER, or network.scheduler.
 *   ep         Where to serve the status. Default: $FLURRY_EP, or loopback at network.trainer_port + id.
 *   device     What to call the training device in the job's summary. Default: cpu. */
FLURRY_API flurry_status flurry_set(flurry_client *client, const char *option, const char *value);

/* Has `log` called with each line that fl_trainer would print; a warning starts with "warning: ". It is
 * called only on the caller's own thread, from within flurry_connect, flurry_next, flurry_fail and
 * flurry_close, so a slow one delays no heartbeat. It must not call the library. */
FLURRY_API void flurry_on_log(flurry_client *client, void (*log)(const char *line, void *context),
                              void *context);

/* The job and the model -----------------------------------------------------------------------------------
 */

typedef struct {
    int64_t trainer, trainers; /* this one's id, and how many the job has */
    size_t tensor_count;
    const char *recipe; /* every key, as JSON */
} flurry_job;

typedef enum {
    FLURRY_PARAMETER = 0,
    FLURRY_STATISTIC = 1, /* a batch norm's running mean or variance */
    FLURRY_FROZEN = 2,    /* never changes */
    FLURRY_COUNTER = 3,   /* integers or booleans */
    FLURRY_PRIVATE = 4    /* this trainer's own, and never sent */
} flurry_kind;

typedef struct {
    const char *name;
    const char *type; /* as in safetensors: F16, BF16, F32, F64, BOOL, I8 to I64, or U8 to U64 */
    flurry_kind kind;
    size_t rank;
    const int64_t *shape;
    size_t bytes; /* of its values, which are in row-major order and need no alignment */
} flurry_tensor;

/* Reads the trainer's folder, unless that is done. `job` may be NULL; what it gets lasts until flurry_close.
 */
FLURRY_API flurry_status flurry_open(flurry_client *client, const flurry_job **job);

/* One of an opened job's tensors, or NULL past the last. It lasts until flurry_close. */
FLURRY_API const flurry_tensor *flurry_tensor_at(const flurry_client *client, size_t index);

/* Declares one of your model's tensors, before connecting. flurry_next fills `values`, and flurry_send takes
 * them, so they must stay where they are. Values that move, or lie on a GPU, are given as NULL, and go by
 * flurry_read and flurry_write. */
FLURRY_API flurry_status flurry_bind(flurry_client *client, const char *name, const char *type, size_t rank,
                                     const int64_t *shape, void *values);

/* Writes the bound tensors as a safetensors file, such as a recipe's model.weights. It needs no job. */
FLURRY_API flurry_status flurry_save(flurry_client *client, const char *path);

/* Taking part ---------------------------------------------------------------------------------------------
 */

/* Refuses a model that differs from the job's, naming the first tensor that does. Otherwise it locks the
 * state folder and starts to dial, without waiting for an answer. `samples` is this trainer's weight in the
 * average. With no `test_samples`, it is never asked to evaluate. */
FLURRY_API flurry_status flurry_connect(flurry_client *client, uint64_t samples, uint64_t test_samples);

typedef enum {
    FLURRY_TRAIN = 1,    /* train the model, then send */
    FLURRY_EVALUATE = 2, /* score the model, report its metrics, then send */
    FLURRY_FINISHED = 3  /* the model is the final one */
} flurry_task;

typedef struct {
    flurry_task task;
    int64_t number, rounds; /* from 1. Rounds can be skipped, and after a crash repeated */
    uint64_t seed;          /* from the job's seed, the trainer and the round */
} flurry_round;

#define FLURRY_FOREVER (-1.0)

/* Waits for the next task, and puts its weights in the bound tensors. `*round` lasts until the next call of
 * this. It gives FLURRY_AGAIN after `seconds`, on flurry_interrupt, or when a signal is handled on this
 * thread. */
FLURRY_API flurry_status flurry_next(flurry_client *client, double seconds, const flurry_round **round);

/* Makes the wait in progress, or else the next one, give FLURRY_AGAIN. Any thread or signal handler may call
 * it. */
FLURRY_API void flurry_interrupt(flurry_client *client);

/* Copy a tensor out of the task's model, and in after training. `bytes` must be the tensor's. */
FLURRY_API flurry_status flurry_read(flurry_client *client, const char *name, void *values, size_t bytes);
FLURRY_API flurry_status flurry_write(flurry_client *client, const char *name, const void *values,
                                      size_t bytes);

/* Adds to one of the task's metrics a mean over `count` samples. A task may have 16, with names of up to 47
 * bytes. */
FLURRY_API flurry_status flurry_report(flurry_client *client, const char *name, double mean, double count);

/* Not 0 once the task's result is no longer wanted, as after federation.round_timeout. Send all the same. */
FLURRY_API int flurry_is_cancelled(const flurry_client *client);

/* Ends the task. Its update and metrics are sent in the background. */
FLURRY_API flurry_status flurry_send(flurry_client *client);

/* Leaves the job with no update, and tells the scheduler why. Close the client afterwards. */
FLURRY_API void flurry_fail(flurry_client *client, const char *reason);

/* Leaves the job if it is not finished, and frees the client. Accepts NULL. */
FLURRY_API void flurry_close(flurry_client *client);

#ifdef __cplusplus
}
#endif

#endif
