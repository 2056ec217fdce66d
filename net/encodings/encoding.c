#include "net/encodings/encoding.h"

#include "base/error.h"
#include "net/encodings/packing.h"

#include <string.h>

static const fl_encoding *const encodings[] = {&fl_encoding_bf16, &fl_encoding_int8, &fl_encoding_rows,
                                               &fl_encoding_topk};

const fl_encoding *fl_encoding_find(const char *name) {
    for (size_t i = 0; i < FL_COUNT(encodings); i++)
        if (strcmp(encodings[i]->name, name) == 0)
            return encodings[i];
    return NULL;
}

size_t fl_frame_scratch_size(size_t count) {
    return (count / FL_BLOCK_VALUES + 1) * FL_PACKED_BLOCK_BYTES;
}

static bool unpack_blocks(const fl_encoding *encoding, fl_frame_reader *in, float *values, size_t count,
                          size_t *place) {
    for (size_t at = 0; at < count; at += FL_BLOCK_VALUES) {
        *place = at;
        if (!encoding->unpack(in, values + at, FL_MIN(FL_BLOCK_VALUES, count - at)))
            return false;
    }
    return true;
}

size_t fl_frame_encode(const fl_encoding *encoding, float *values, size_t count, size_t parameters,
                       fl_random *random, uint8_t *scratch) {
    uint8_t *end = scratch;
    for (size_t at = 0; at < parameters; at += FL_BLOCK_VALUES)
        end = encoding->pack(end, values + at, FL_MIN(FL_BLOCK_VALUES, parameters - at), random);
    size_t packed = (size_t)(end - scratch);
    size_t exact = (count - parameters) * sizeof(float);
    if (packed >= parameters * sizeof(float)) { /* float32 is no longer, but must hold the rounded values */
        size_t place = 0;
        unpack_blocks(encoding, &(fl_frame_reader){scratch, packed, NULL}, values, parameters, &place);
        return count * sizeof(float);
    }
    memmove((uint8_t *)values + packed, values + parameters, exact);
    memcpy(values, scratch, packed);
    return packed + exact;
}

const char *fl_frame_decode(const fl_encoding *encoding, const void *frame, size_t size, float *values,
                            size_t count, size_t parameters, size_t *place) {
    fl_frame_reader in = {frame, size, NULL};
    *place = 0;
    if (!unpack_blocks(encoding, &in, values, parameters, place))
        return in.flaw;
    if (parameters < count)
        *place = parameters;
    if (!fl_unpack_bytes(&in, values + parameters, (count - parameters) * sizeof(float)))
        return in.flaw;
    return in.left > 0 ? "it has bytes left over" : NULL;
}
