/* What every libFuzzer target shares. */
#ifndef FL_TESTS_FUZZ_FUZZ_H
#define FL_TESTS_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Aborts, which libFuzzer reports with the input, unless the property holds. */
static inline void fuzz_require(bool property) {
    if (!property)
        abort();
}

/* Writes the bytes as `name` in a folder that is removed at exit. The path is valid for seven more calls. */
const char *fuzz_file(const char *name, const uint8_t *data, size_t size);

#endif
