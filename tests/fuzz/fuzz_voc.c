/* An input that starts with '=' is a list, and any other the annotation that a sound list names. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scenes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const uint8_t sound[] = "<annotation/>";
    bool is_list = size > 0 && data[0] == '=';
    fuzz_file("a.xml", is_list ? sound : data, is_list ? sizeof sound - 1 : size);
    fuzz_scenes("voc",
                fuzz_file("list.txt", is_list ? data + 1 : (const uint8_t *)"a", is_list ? size - 1 : 1));
    return 0;
}
