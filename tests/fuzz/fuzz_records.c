/* A stored record, which is what checkpoints and trainers' state are. */
#include "job/store.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fl_error error;
    fl_path folder;
    fl_folder_store store;
    fl_path_parent(&folder, fuzz_file("finished", data, size));
    fuzz_require(fl_folder_store_init(&store, folder.text, &error) == FL_OK);
    uint8_t content[sizeof(fl_finish)];
    if (store.store.get(&store.store, "finished", content, sizeof content, &error) == FL_OK)
        fuzz_require(size >= 32 + sizeof content && memcmp(content, data + 32, sizeof content) == 0);
    return 0;
}
