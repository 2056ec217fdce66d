/* What datasets/ hands to nn/ for one step. The memory is the host's, and is only borrowed. */
#ifndef FL_BASE_BATCH_H
#define FL_BASE_BATCH_H

#include <stdint.h>

typedef struct {
    int64_t size;          /* samples */
    const float *inputs;   /* size x channels x height x width */
    const int32_t *labels; /* size; NULL when predicting */
} fl_batch;

#endif
