/* Float32, less the stretches that did not change. It needs no word of which tensor is an embedding. */
#include "net/encodings/packing.h"

static uint8_t *pack(uint8_t *out, const float *values, size_t count, fl_random *random) {
    (void)random;
    return fl_pack_runs(out, values, sizeof *values, count);
}

static bool unpack(fl_frame_reader *in, float *values, size_t count) {
    return fl_unpack_runs(in, values, sizeof *values, count);
}

const fl_encoding fl_encoding_rows = {.name = "rows", .pack = pack, .unpack = unpack};
