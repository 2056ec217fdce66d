#include "base/safetensors.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fl_error error;
    static float values[1 << 16];
    fl_safetensors *file = NULL;
    if (fl_safetensors_open(fuzz_file("input", data, size), &file, &error) != FL_OK)
        return 0;
    const fl_layout *layout = fl_safetensors_layout(file);
    if (layout->size <= (int64_t)FL_COUNT(values) &&
        fl_safetensors_read(file, layout, values, &error) == FL_OK)
        fuzz_require((size_t)layout->size * sizeof(uint16_t) <= size);
    fl_safetensors_close(file);
    return 0;
}
