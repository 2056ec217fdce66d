/* Randomness that must stay secret: AES-256 in counter mode, under a key from the operating system's entropy.
 * Nothing seeds it. One thread at a time may use a source, and a child of a fork must make its own. */
#ifndef FL_PRIVACY_NOISE_H
#define FL_PRIVACY_NOISE_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

typedef struct fl_noise fl_noise;

fl_status fl_noise_new(fl_noise **noise, fl_error *error);

/* Wipes the key. Accepts NULL. */
void fl_noise_free(fl_noise *noise);

fl_status fl_noise_bits(fl_noise *noise, uint64_t *bits, fl_error *error);

/* Normal values with a mean of 0. Each is drawn with 53 bits, and the tails reach past 12 deviations. The
 * second form rounds them, so that every float32 in that range can occur. */
fl_status fl_noise_normal(fl_noise *noise, double deviation, double *values, size_t count, fl_error *error);
fl_status fl_noise_normal_floats(fl_noise *noise, double deviation, float *values, size_t count,
                                 fl_error *error);

/* Poisson sampling: takes each number below `population` on its own, with probability `rate`, in ascending
 * order. `taken` has room for them all. The cost follows `*count`. */
fl_status fl_noise_sample(fl_noise *noise, double rate, uint32_t population, uint32_t *taken, size_t *count,
                          fl_error *error);

#endif
