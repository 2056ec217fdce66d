/* Masks: the AES-128-CTR stream of a key, as one little-endian 64-bit word for each place of the shared
 * vector. */
#ifndef FL_PRIVACY_MASKS_H
#define FL_PRIVACY_MASKS_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { FL_MASK_KEY_BYTES = 16 };

typedef struct {
    uint8_t key[FL_MASK_KEY_BYTES];
    bool subtract;
} fl_mask;

/* Adds each mask to `words`, or subtracts it, modulo 2^64. They lie from place `first` on, which is even. */
fl_status fl_masks_apply(const fl_mask *masks, size_t mask_count, uint64_t *words, int64_t first,
                         size_t count, fl_error *error);

#endif
