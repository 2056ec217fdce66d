/* What the encodings' blocks are made of. Each fl_pack function returns where its bytes end. Each fl_unpack
 * function returns false, and sets the reader's flaw, unless the bytes are well formed. */
#ifndef FL_NET_ENCODINGS_PACKING_H
#define FL_NET_ENCODINGS_PACKING_H

#include "net/encodings/encoding.h"

bool fl_unpack_fail(fl_frame_reader *in, const char *flaw);

uint8_t *fl_pack_bytes(uint8_t *out, const void *bytes, size_t size);
bool fl_unpack_bytes(fl_frame_reader *in, void *bytes, size_t size);

/* A number of places in a block, in one byte or two. Reading refuses one over `most`. */
uint8_t *fl_pack_count(uint8_t *out, size_t count);
bool fl_unpack_count(fl_frame_reader *in, size_t most, size_t *count);

/* A block's codes, each of `width` bytes (1, 2 or 4), less its stretches of zeros. An embedding's untouched
 * rows are such stretches. */
uint8_t *fl_pack_runs(uint8_t *out, const void *codes, size_t width, size_t count);
bool fl_unpack_runs(fl_frame_reader *in, void *codes, size_t width, size_t count);

#endif
