/* The two ends of trainer-level privacy: a trainer bounds its update, and a server adds noise to the mean. */
#ifndef FL_PRIVACY_UPDATES_H
#define FL_PRIVACY_UPDATES_H

#include "job/parts.h"
#include "privacy/noise.h"

/* Scales parameters and statistics together to a Euclidean norm of at most `clip`, and zeroes the counters,
 * which noise cannot hide. An update that is not finite becomes zero, and the result is then false. */
bool fl_update_clip(float *delta, const fl_parts *parts, double clip);

enum { FL_MAX_DEVIATION = 1 << 18 }; /* so that the sum does not wrap */

/* Adds noise to one block of a fixed-point sum (job/fixed_point.h). */
fl_status fl_update_add_noise(fl_noise *noise, double deviation, uint64_t *sum, size_t count,
                              fl_error *error);

#endif
