#include "privacy/updates.h"

#include "base/slices.h"

#include <math.h>
#include <string.h>

bool fl_update_clip(float *delta, const fl_parts *parts, double clip) {
    const size_t count = (size_t)parts->counters;
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += (double)delta[i] * (double)delta[i];
    const size_t kept = isfinite(squares) ? count : 0;
    memset(delta + kept, 0, ((size_t)parts->size - kept) * sizeof *delta);
    const double most = clip * (1 - 0x1p-22); /* room for rounding to float32 */
    if (squares > most * most) {
        const double factor = most / sqrt(squares);
        for (size_t i = 0; i < kept; i++)
            delta[i] = (float)(delta[i] * factor);
    }
    return isfinite(squares);
}

/* The sum is a whole number, so adding rounded noise is the same as rounding the noisy sum, and its low bits
 * say nothing. */
fl_status fl_update_add_noise(fl_noise *noise, double deviation, uint64_t *sum, size_t count,
                              fl_error *error) {
    double values[FL_BLOCK_VALUES];
    FL_TRY(fl_noise_normal(noise, deviation * 0x1p40, values, count, error));
    for (size_t i = 0; i < count; i++)
        sum[i] += (uint64_t)llrint(values[i]);
    return FL_OK;
}
