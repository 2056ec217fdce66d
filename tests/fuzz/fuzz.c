#include "tests/fuzz/fuzz.h"

#include "tests/support/check.h"

#include <stdio.h>
#include <stdlib.h>

const char *fuzz_file(const char *name, const uint8_t *data, size_t size) {
    const char *path = scratch_path(name);
    remove(path); /* some file systems flush a file that is truncated and written again */
    FILE *file = fopen(path, "wb");
    fuzz_require(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
    return path;
}
