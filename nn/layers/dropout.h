/* Which values a dropout layer keeps. Each choice is a function of the value's place alone, so a back end may
 * make them in any order, and make them again for the backward pass in place of storing them. */
#ifndef FL_NN_LAYERS_DROPOUT_H
#define FL_NN_LAYERS_DROPOUT_H

#include "base/random.h"

#include <stdbool.h>

/* A back end whose kernels need more to call a function defines this first. */
#ifndef FL_DEVICE
#define FL_DEVICE static inline
#endif

typedef struct {
    uint32_t start, threshold;
    float scale; /* of what is kept */
} fl_mask;

/* The mask of one row of a node's output, in a pass with this key. */
static inline fl_mask fl_mask_of_row(uint64_t key, size_t node, int64_t row, double fraction) {
    fl_random random = {key + ((uint64_t)node << 32) + (uint64_t)row};
    return (fl_mask){(uint32_t)fl_random_next(&random), (uint32_t)(fraction * 0x1p32),
                     (float)(1 / (1 - fraction))};
}

/* Hashes with MurmurHash3's finaliser, whose 32-bit products suit vector units and GPUs. */
FL_DEVICE bool fl_mask_keeps(fl_mask mask, uint32_t index) {
    uint32_t bits = mask.start + index * 0x9E3779B9U;
    bits = (bits ^ bits >> 16) * 0x85EBCA6BU;
    bits = (bits ^ bits >> 13) * 0xC2B2AE35U;
    return (bits ^ bits >> 16) >= mask.threshold;
}

#endif
