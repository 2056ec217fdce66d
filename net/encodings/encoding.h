/* The forms in which an update can travel. docs/compression.md has each one's bytes.
 *
 * An encoding sees only the parameters, a block at a time and in order, so what a server decodes does not
 * depend on where slices and chunks end. */
#ifndef FL_NET_ENCODINGS_ENCODING_H
#define FL_NET_ENCODINGS_ENCODING_H

#include "base/random.h"
#include "base/slices.h"

#include <stdbool.h>

/* The bytes of a frame that are still to be read. */
typedef struct {
    const uint8_t *next;
    size_t left;
    const char *flaw; /* what is wrong with them, once a read has failed */
} fl_frame_reader;

/* No block takes more. */
enum { FL_PACKED_BLOCK_BYTES = 6 * FL_BLOCK_VALUES + 8 };

typedef struct {
    const char *name; /* in strategy.compression */
    /* Adds `residual` to all the parameters, and moves back into it what is not to be sent. NULL if the
     * encoding holds nothing back. */
    void (*withhold)(float *values, float *residual, size_t count, double fraction);
    /* Writes one block of finite values, and returns where it ends. */
    uint8_t *(*pack)(uint8_t *out, const float *values, size_t count, fl_random *random);
    /* Reads one block, which may be anything. */
    bool (*unpack)(fl_frame_reader *in, float *values, size_t count);
} fl_encoding;

extern const fl_encoding fl_encoding_bf16, fl_encoding_int8, fl_encoding_rows, fl_encoding_topk;

/* NULL for "none". */
const fl_encoding *fl_encoding_find(const char *name);

/* A frame carries one chunk of `count` values, of which the first `parameters` are encoded and the rest are
 * float32. A frame as long as the chunk is all float32, and none is longer. */

/* Replaces the chunk's values, which are finite, by their frame, and returns its size. `scratch` has
 * fl_frame_scratch_size bytes. */
size_t fl_frame_encode(const fl_encoding *encoding, float *values, size_t count, size_t parameters,
                       fl_random *random, uint8_t *scratch);
size_t fl_frame_scratch_size(size_t count);

/* For a frame that is shorter than its chunk. Returns NULL, or what is wrong with the frame; `*place` is then
 * a value of the block at fault. The values that it gives may be anything, even NaN. */
const char *fl_frame_decode(const fl_encoding *encoding, const void *frame, size_t size, float *values,
                            size_t count, size_t parameters, size_t *place);

#endif
