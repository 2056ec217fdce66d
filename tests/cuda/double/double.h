/* A host double of the CUDA runtime, cuBLAS and cuDNN. It defines their own functions, so the back end links
 * to it unchanged. It is stricter than a GPU: where one might misbehave, the double aborts and names the
 * call.
 *
 * The environment, read at the first call:
 *   FL_DOUBLE_DEVICES     how many devices the machine has (1); CUDA_VISIBLE_DEVICES then picks among them
 *   FL_DOUBLE_MIB         the memory of each (8192)
 *   FL_DOUBLE_REPORT      a file to which a process that used a device appends its counts, as JSON, at its
 * end */
#ifndef FL_TESTS_CUDA_DOUBLE_DOUBLE_H
#define FL_TESTS_CUDA_DOUBLE_DOUBLE_H

#include <stdint.h>

#define FL_DOUBLE_COUNTS(X)                                                                                  \
    X(allocations) /* of device or pinned memory */                                                          \
    X(live_bytes)  /* of device memory */                                                                    \
    X(peak_bytes)                                                                                            \
    X(live_objects)       /* allocations, streams, events, graphs and handles */                             \
    X(stalls)             /* waits of the host that leave a stream with nothing to do */                     \
    X(searches)           /* for an algorithm */                                                             \
    X(unrepeatable_calls) /* with an algorithm whose result varies from run to run on a GPU */               \
    X(rounded_calls)      /* whose operands were rounded to TF32 */                                          \
    X(bytes_to_device)                                                                                       \
    X(bytes_to_host)                                                                                         \
    X(pageable_bytes) /* copied from or to memory that is not pinned */                                      \
    X(launches)       /* pieces of work handed to a stream, a whole graph being one */                       \
    X(captures)                                                                                              \
    X(replays)                                                                                               \
    X(devices_used) /* a bit for each of the machine's devices on which memory was allocated */

typedef struct {
#define X(name) int64_t name;
    FL_DOUBLE_COUNTS(X)
#undef X
} fl_double_counts;

/* Over all threads, since the process began. */
fl_double_counts fl_double_count(void);

/* Lets so many allocations succeed, of device or pinned memory, and makes the next one fail. -1 fails none.
 */
void fl_double_fail_allocation(int64_t after);

/* The same for launches of kernels, products, convolutions and recurrences. A failure spoils a capture. */
void fl_double_fail_work(int64_t after);

/* Makes the first `count` algorithms that are offered for a convolution refuse to run. */
void fl_double_refuse_algorithms(int count);

#endif
