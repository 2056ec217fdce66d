/* Whatever parses must be written back as text that gives the same tree. */
#include "base/yaml.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fl_error error;
    json_t *document = NULL;
    json_t *lines = json_object();
    if (fl_yaml_parse((const char *)data, size, "input", &document, lines, &error) == FL_OK) {
        fl_text text = {0};
        json_t *again = NULL;
        fl_yaml_format(&text, document);
        if (text.size <= FL_YAML_MAX_BYTES)
            fuzz_require(fl_yaml_parse(text.data, text.size, "output", &again, NULL, &error) == FL_OK &&
                         json_equal(document, again));
        json_decref(again);
        json_decref(document);
        fl_text_free(&text);
    }
    json_decref(lines);
    return 0;
}
