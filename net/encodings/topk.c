/* Only the values of greatest magnitude, among all the parameters. The rest are kept, and added to the next
 * update. */
#include "base/error.h"
#include "net/encodings/packing.h"

#include <math.h>
#include <string.h>

/* In the order of the magnitudes. */
static uint32_t key_of(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits & INT32_MAX;
}

/* The key of the value that is `*rank`th from the top, found a digit at a time, so that no input is slow and
 * no copy is needed. `*rank` becomes its rank among those that have that key. */
static uint32_t find_threshold(const float *values, size_t count, size_t *rank) {
    enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };
    uint64_t prefix = 0;
    for (int shift = 2 * DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        size_t tally[DIGITS] = {0};
        for (size_t i = 0; i < count; i++) {
            uint32_t head = key_of(values[i]) >> shift;
            if (head / DIGITS == prefix)
                tally[head % DIGITS]++;
        }
        size_t digit = DIGITS - 1;
        for (; *rank > tally[digit]; digit--)
            *rank -= tally[digit];
        prefix = prefix * DIGITS + digit;
    }
    return (uint32_t)prefix;
}

/* Among equals, the first places go. */
static void withhold(float *values, float *residual, size_t count, double fraction) {
    for (size_t i = 0; i < count; i++)
        values[i] += residual[i];
    size_t ties = (size_t)FL_MAX(1, llround(fraction * (double)count));
    uint32_t threshold = find_threshold(values, count, &ties);
    for (size_t i = 0; i < count; i++) {
        uint32_t key = key_of(values[i]);
        bool wins_tie = key == threshold && ties > 0;
        bool sent = key > threshold || wins_tie;
        ties -= wins_tie;
        residual[i] = sent ? 0 : values[i];
        values[i] = sent ? values[i] : 0;
    }
}

static uint8_t *pack(uint8_t *out, const float *values, size_t count, fl_random *random) {
    (void)random;
    size_t next = 0;
    for (size_t i = 0; i < count; i++) {
        if (values[i] == 0)
            continue;
        out = fl_pack_bytes(fl_pack_count(out, i - next), values + i, sizeof *values);
        next = i + 1;
    }
    return fl_pack_count(out, count - next);
}

static bool unpack(fl_frame_reader *in, float *values, size_t count) {
    memset(values, 0, count * sizeof *values);
    size_t zeros = 0;
    for (size_t at = 0; fl_unpack_count(in, count - at, &zeros); at++) {
        at += zeros;
        if (at == count)
            return true;
        if (!fl_unpack_bytes(in, values + at, sizeof *values))
            break;
    }
    return false;
}

const fl_encoding fl_encoding_topk = {.name = "topk", .withhold = withhold, .pack = pack, .unpack = unpack};
