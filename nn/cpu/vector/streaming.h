/* A matrix product that fetches other memory while it computes. A sweep over more than the caches hold names
 * its next block here, and so never waits for it: the hardware would only start once that block was read. */
#ifndef FL_NN_CPU_VECTOR_STREAMING_H
#define FL_NN_CPU_VECTOR_STREAMING_H

#include "nn/cpu/vector/kernels.h"

#define fl_multiply_streaming FL_ON_PATH(fl_multiply_streaming)

enum { FL_MAX_WISHES = 3 + FL_PLANE_COUNT };

/* Memory to bring into the second-level cache, the last wish first. Empty when zeroed. */
typedef struct {
    struct {
        const char *next;
        int64_t bytes;
    } wishes[FL_MAX_WISHES];
    int count;
} fl_wish_list;

static inline void fl_wish_for(fl_wish_list *list, const float *values, int64_t count) {
    list->wishes[list->count].next = (const char *)values;
    list->wishes[list->count++].bytes = (int64_t)fl_float_bytes(count);
}

/* c = a b, or with `adds`, c += a b. Each sum starts at zero and takes its terms in order, by fl_fma. */
typedef struct {
    int64_t rows, depth, columns; /* columns are whole vectors */
    const float *a;
    int64_t a_row_step, a_depth_step;
    const float *b;
    int64_t b_step;
    float *c;
    int64_t c_step;
    bool adds;
} fl_streaming_product;

/* Takes what it fetches off the list. */
void fl_multiply_streaming(const fl_streaming_product *product, fl_wish_list *list);

#endif
