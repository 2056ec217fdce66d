/* One frame of a compressed update. The first byte chooses the encoding, the next two the number of
 * parameters, and the fourth that of the values after them. What decodes must come through another encoding
 * and decoding.
 */
#include "base/error.h"
#include "net/encodings/encoding.h"
#include "tests/fuzz/fuzz.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { HEADER = 4 };

static void send_again(const fl_encoding *encoding, const float *values, size_t count, size_t parameters) {
    size_t dense = count * sizeof(float);
    float *frame = malloc(dense);
    float *again = calloc(count, sizeof *again);
    uint8_t *scratch = malloc(fl_frame_scratch_size(count));
    fuzz_require(frame && again && scratch);
    memcpy(frame, values, dense);
    size_t size = fl_frame_encode(encoding, frame, count, parameters, &(fl_random){1}, scratch);
    size_t place = 0;
    fuzz_require(size == dense ||
                 (size < dense && !fl_frame_decode(encoding, frame, size, again, count, parameters, &place)));
    for (size_t i = encoding == &fl_encoding_int8 ? parameters : 0; i < count; i++)
        fuzz_require((size == dense ? frame : again)[i] == values[i]);
    free(frame);
    free(again);
    free(scratch);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const names[] = {"bf16", "int8", "rows", "topk"};
    if (size < HEADER)
        return 0;
    const fl_encoding *encoding = fl_encoding_find(names[data[0] % FL_COUNT(names)]);
    size_t parameters = (data[1] + 256U * data[2]) % (3 * FL_BLOCK_VALUES);
    size_t count = FL_MAX(parameters + data[3], 1);
    float *values = malloc(count * sizeof *values);
    fuzz_require(values != NULL);
    size_t place = 0;
    bool fit = !fl_frame_decode(encoding, data + HEADER, size - HEADER, values, count, parameters, &place);
    fuzz_require(place < count);
    for (size_t i = 0; fit && i < count; i++)
        fit = isfinite(values[i]);
    if (fit)
        send_again(encoding, values, count, parameters);
    free(values);
    return 0;
}
