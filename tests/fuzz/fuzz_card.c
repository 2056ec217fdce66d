#include "tests/fuzz/fuzz.h"
#include "trainer/learner/card.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fl_error error;
    json_t *card = NULL;
    if (fl_json_parse((const char *)data, size, "input", &card, &error) != FL_OK)
        return 0;
    fl_graph *graph = NULL;
    fl_data_shape shape;
    if (fl_card_build(card, &graph, &shape, &error) == FL_OK) {
        fuzz_require(fl_graph_layout(graph)->size > 0);
        fl_graph_free(graph);
    }
    fl_data_shape_free(&shape);
    json_decref(card);
    return 0;
}
