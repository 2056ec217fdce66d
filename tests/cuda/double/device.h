/* What the parts of the double share: the devices, their memory and their streams. */
#ifndef FL_TESTS_CUDA_DOUBLE_DEVICE_H
#define FL_TESTS_CUDA_DOUBLE_DEVICE_H

#include "tests/cuda/double/double.h"

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stddef.h>

/* Opens each function of NVIDIA's that the double defines. It holds the one lock, which guards all that is
 * declared here, until the function returns. */
#define FL_DOUBLE_CALL() FL_DOUBLE_CALL_NAMED(__func__)
#define FL_DOUBLE_CALL_NAMED(name)                                                                           \
    __attribute__((cleanup(fl_double_leave), unused)) const char *outer_call = fl_double_enter(name)
const char *fl_double_enter(const char *call);
void fl_double_leave(const char **outer_call);
const char *fl_double_current_call(void);

/* Prints the current call's name and the reason, and aborts. */
_Noreturn void fl_double_refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void fl_double_refuse_unmodelled(const char *call);
#define FL_DOUBLE_NEED(condition, ...) ((condition) ? (void)0 : fl_double_refuse(__VA_ARGS__))
#define FL_DOUBLE_MODELS(condition) FL_DOUBLE_NEED(condition, "is modelled only where %s", #condition)

/* Keeps a failure for cudaGetLastError, and returns it. */
cudaError_t fl_double_fail(cudaError_t error);

/* Zeroed host memory for the double's own use, to be freed. */
void *fl_double_host_memory(size_t bytes);

extern fl_double_counts fl_double_counted;

/* Devices. */

enum { FL_DOUBLE_MAX_DEVICES = 16 };

bool fl_double_has_device(void);
int fl_double_device(void); /* this thread's, numbered among all the machine's */
size_t fl_double_capacity(void);

/* Memory. */

/* Refuses a range that is not all in one allocation of the current device. */
void fl_double_check_range(const char *name, const void *start, size_t bytes);
void fl_double_check_floats(const char *name, const void *start, int64_t count);
/* That for a workspace of `bytes`, which must be at least `needed`. */
void fl_double_check_space(const char *name, const void *start, size_t bytes, size_t needed);
bool fl_double_is_device_memory(const void *address);
bool fl_double_is_pinned(const void *address);
void fl_double_check_host_range(const char *name, const void *start, size_t bytes);

/* A device's memory can be touched only while it is open, which is while its work runs. */
void fl_double_open_memory(int device, bool open);

/* Fills with bytes that read as NaN in a float or a double, and as a large number in an integer. */
void fl_double_spoil(void *start, size_t bytes);

/* Streams. */

/* `run` gets a copy of the arguments when a synchronisation needs the result. `prepare` is optional, and gets
 * that copy when it is queued: at once, or at each launch of the graph that captured it. */
typedef struct {
    void (*run)(const void *arguments);
    void (*prepare)(void *arguments);
} fl_double_task;

void fl_double_queue(cudaStream_t stream, fl_double_task task, const void *arguments, size_t bytes);
#define FL_DOUBLE_QUEUE(stream, function, arguments)                                                         \
    fl_double_queue(stream, (fl_double_task){.run = (function)}, &(arguments), sizeof(arguments))

/* Whether the call that is about to queue work must return an error instead. */
bool fl_double_work_fails(cudaStream_t stream);

void fl_double_finish_stream(cudaStream_t stream);
void fl_double_finish_device(void);
bool fl_double_is_capturing(cudaStream_t stream);

/* Refuses a call that allocates or waits, if a capture is under way that it would spoil. */
void fl_double_check_no_capture(void);

#endif
