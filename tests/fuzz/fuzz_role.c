/* The JSON files of role and state folders: role.json, the key files and job.json. */
#include "job/claim.h"
#include "job/role.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fl_error error;
    json_t *description = NULL;
    fl_role role = {.state_lock = -1};
    if (fl_json_parse((const char *)data, size, "input", &description, &error) == FL_OK &&
        fl_role_describe(&role, description, "input", &error) == FL_OK)
        fuzz_require(role.job.parts.size > 0 && role.job.parts.size <= FL_MAX_VALUES &&
                     fl_parts_tensor_at(&role.job.parts, role.job.parts.size) != NULL);
    json_decref(description);

    fuzz_file("metrics.jsonl", (const uint8_t *)"{}", 2);
    const char *path = fuzz_file("job.json", data, size);
    fl_path folder;
    fl_path_parent(&folder, path);
    fl_public_key_read(&role.keys.public, path, &error);
    fl_key_pair_read(&role.keys, path, &error);
    fl_claim_check(&role.job, folder.text, &error);
    fl_role_free(&role);
    return 0;
}
