/* Each value as a multiple of its block's scale, rounded up or down at random so that its mean is the value.
 */
#include "base/error.h"
#include "net/encodings/packing.h"

#include <math.h>
#include <string.h>

enum { LEVELS = 127, DRAWS_PER_WORD = sizeof(uint64_t) / sizeof(uint16_t) };

/* Finite magnitudes are in the order of their bits, and a loop over integers can be vectorised. */
static float largest_magnitude(const float *values, size_t count) {
    int32_t most = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t bits = 0;
        memcpy(&bits, values + i, sizeof bits);
        most = FL_MAX(most, bits & INT32_MAX);
    }
    float magnitude = 0;
    memcpy(&magnitude, &most, sizeof magnitude);
    return magnitude;
}

static uint8_t *pack(uint8_t *out, const float *values, size_t count, fl_random *random) {
    float scale = largest_magnitude(values, count) / LEVELS;
    out = fl_pack_bytes(out, &scale, sizeof scale);
    if (scale == 0)
        return out;
    uint16_t draws[FL_BLOCK_VALUES] = {0};
    for (size_t i = 0; i < count; i += DRAWS_PER_WORD)
        memcpy(draws + i, &(uint64_t){fl_random_next(random)}, sizeof(uint64_t));
    /* The lift makes the sum positive, so that the cast rounds down, even if the scale is subnormal and thus
     * up to a third too small. */
    enum { LIFT = 256 };
    int8_t codes[FL_BLOCK_VALUES];
    double inverse = 1 / (double)scale;
    for (size_t i = 0; i < count; i++) {
        int level = (int)((double)values[i] * inverse + (draws[i] + 0.5) * 0x1p-16 + LIFT) - LIFT;
        codes[i] = (int8_t)FL_MAX(-LEVELS, FL_MIN(level, LEVELS));
    }
    return fl_pack_runs(out, codes, sizeof *codes, count);
}

static bool unpack(fl_frame_reader *in, float *values, size_t count) {
    float scale = 0;
    if (!fl_unpack_bytes(in, &scale, sizeof scale))
        return false;
    if (!isfinite(scale) || signbit(scale))
        return fl_unpack_fail(in, "a scale is negative, infinite or NaN");
    int8_t codes[FL_BLOCK_VALUES];
    if (scale == 0)
        memset(codes, 0, count);
    else if (!fl_unpack_runs(in, codes, sizeof *codes, count))
        return false;
    if (memchr(codes, -LEVELS - 1, count))
        return fl_unpack_fail(in, "a level is -128");
    for (size_t i = 0; i < count; i++)
        values[i] = (float)codes[i] * scale;
    return true;
}

const fl_encoding fl_encoding_int8 = {.name = "int8", .pack = pack, .unpack = unpack};
