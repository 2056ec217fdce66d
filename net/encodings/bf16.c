/* Each value as the nearest bfloat16, and the even one in a tie. */
#include "base/dtype.h"
#include "net/encodings/packing.h"

static uint8_t *pack(uint8_t *out, const float *values, size_t count, fl_random *random) {
    (void)random;
    uint16_t codes[FL_BLOCK_VALUES];
    fl_floats_encode(codes, FL_BF16, values, count);
    return fl_pack_runs(out, codes, sizeof *codes, count);
}

static bool unpack(fl_frame_reader *in, float *values, size_t count) {
    uint16_t codes[FL_BLOCK_VALUES];
    if (!fl_unpack_runs(in, codes, sizeof *codes, count))
        return false;
    fl_floats_decode(values, FL_BF16, codes, count);
    return true;
}

const fl_encoding fl_encoding_bf16 = {.name = "bf16", .pack = pack, .unpack = unpack};
