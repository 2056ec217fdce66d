/* The input is a recipe, then a zero byte, then one --set. What resolves must read back as the same job. */
#include "base/yaml.h"
#include "job/recipe.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static void read_back(const fl_recipe *recipe) {
    fl_error error;
    fl_recipe again = {0};
    fl_text text = {0};
    json_t *document = fl_recipe_document(recipe);
    fl_yaml_format(&text, document);
    fuzz_require(fl_recipe_parse(&again, text.data, text.size, "again.yaml", &error) == FL_OK);
    fuzz_require(fl_recipe_resolve(&again, false, &error) == FL_OK);
    json_t *identities[] = {fl_recipe_identity(recipe), fl_recipe_identity(&again)};
    fuzz_require(json_equal(identities[0], identities[1]));
    json_decref(identities[0]);
    json_decref(identities[1]);
    json_decref(document);
    fl_text_free(&text);
    fl_recipe_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fl_error error;
    fl_recipe recipe;
    fl_text input = {0};
    fl_text_add(&input, data, size);
    size_t length = strlen(input.data);
    fl_status status = fl_recipe_parse(&recipe, input.data, length, "input.yaml", &error);
    if (status == FL_OK && length < size)
        status = fl_recipe_set(&recipe, input.data + length + 1, &error);
    if (status == FL_OK && fl_recipe_resolve(&recipe, size % 2, &error) == FL_OK)
        read_back(&recipe);
    fl_recipe_free(&recipe);
    fl_text_free(&input);
    return 0;
}
