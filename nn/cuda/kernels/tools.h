/* What kernels' bodies share: wide loads and stores, and sums over a block. */
#ifndef FL_NN_CUDA_KERNELS_TOOLS_H
#define FL_NN_CUDA_KERNELS_TOOLS_H

#include "nn/cuda/kernels/kernel.h"

#include <math.h>
#include <stdalign.h>

/* A body that works on packs is called with a constant `width`, 1 or FL_WIDE, and so compiles twice. */
typedef struct {
    alignas(16) float at[FL_WIDE];
} fl_pack;

/* An unrolled loop, which keeps the arrays that it indexes in registers. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define FL_EACH_BELOW(i, count) FL_UNROLL for (int i = 0; i < (count); i++)
#define FL_EACH_OF_PACK(k) FL_EACH_BELOW(k, width)

FL_DEVICE fl_pack fl_pack_of(float value) {
    const fl_pack pack = {{value, value, value, value}};
    return pack;
}

FL_DEVICE fl_pack fl_load(const float *from, int width) {
    return width == 1 ? fl_pack_of(*from) : *(const fl_pack *)from;
}

/* Gives `otherwise` if there is no array. */
FL_DEVICE fl_pack fl_load_or(const float *array, int64_t index, float otherwise, int width) {
    return array ? fl_load(array + index, width) : fl_pack_of(otherwise);
}

FL_DEVICE void fl_store(float *to, fl_pack pack, int width) {
    if (width == 1)
        *to = pack.at[0];
    else
        *(fl_pack *)to = pack;
}

FL_DEVICE void fl_store_or_add(float *to, fl_pack pack, bool adds, int width) {
    if (adds) {
        const fl_pack before = fl_load(to, width);
        FL_EACH_OF_PACK(k) pack.at[k] += before.at[k];
    }
    fl_store(to, pack, width);
}

FL_DEVICE void fl_put_or_add(float *to, float value, bool adds) {
    *to = adds ? *to + value : value;
}

/* The thread's number among all those of its launch. No array has 2^31 values. */
FL_DEVICE uint32_t fl_thread_number(fl_block block, int thread) {
    return (uint32_t)block.index * FL_THREADS + (uint32_t)thread;
}

FL_DEVICE int fl_least(int a, int b) {
    return a < b ? a : b;
}

FL_DEVICE int fl_most(int a, int b) {
    return a > b ? a : b;
}

FL_DEVICE float fl_sign(float value) {
    return (float)((value > 0) - (value < 0));
}

FL_DEVICE float fl_sigmoid(float value) {
    return 1 / (1 + expf(-value));
}

/* Each takes a shared array with a value from every thread, and spoils it. */
FL_DEVICE double fl_block_sum(fl_block block, double *values) {
    for (int left = FL_THREADS / 4; left >= 1; left /= 4) {
        FL_EACH_THREAD(t) {
            if (t < left)
                values[t] = (values[t] + values[t + left]) + (values[t + 2 * left] + values[t + 3 * left]);
        }
    }
    const double sum = values[0];
    FL_BARRIER();
    return sum;
}

FL_DEVICE float fl_block_max(fl_block block, float *values) {
    for (int left = FL_THREADS / 4; left >= 1; left /= 4) {
        FL_EACH_THREAD(t) {
            if (t < left)
                values[t] = fmaxf(fmaxf(values[t], values[t + left]),
                                  fmaxf(values[t + 2 * left], values[t + 3 * left]));
        }
    }
    const float largest = values[0];
    FL_BARRIER();
    return largest;
}

#endif
