#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scenes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_scenes("coco", fuzz_file("instances.json", data, size));
    return 0;
}
