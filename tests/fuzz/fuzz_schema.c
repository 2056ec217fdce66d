#include "datasets/schema.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fl_error error;
    fl_schema schema;
    if (fl_schema_parse((const char *)data, size, "input", &schema, &error) != FL_OK)
        return 0;
    fuzz_require(fl_data_shape_check(&schema.shape, &error) == FL_OK);
    fl_data_shape_free(&schema.shape);
    return 0;
}
