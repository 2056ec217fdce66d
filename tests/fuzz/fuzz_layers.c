/* The input is a model card in YAML, so that its layers are written as a recipe's are. They are built, or
 * refused with an entry that exists. What is built has a cost, and a form in ONNX. */
#include "base/yaml.h"
#include "tests/fuzz/fuzz.h"
#include "tools/fl_model/onnx/model.h"
#include "trainer/learner/card.h"

#include <stdlib.h>

enum { MOST_VALUES = 1 << 16 }; /* keeps a run quick */

static void translate(const fl_graph *graph, const fl_data_shape *shape) {
    static const float weights[MOST_VALUES];
    bool small = graph->layout.size <= MOST_VALUES;
    for (size_t i = 0; i < graph->count; i++) {
        fuzz_require(fl_node_flops(graph, &graph->nodes[i]) >= 0);
        small &= fl_shape_size(graph->nodes[i].shape) <= MOST_VALUES;
    }
    if (!small)
        return;
    const fl_onnx_source source = {.graph = graph,
                                   .weights = weights,
                                   .table = shape->table,
                                   .classes = shape->classes,
                                   .regresses = shape->table && fl_table_regresses(shape->table)};
    fl_error error;
    fl_onnx *onnx = NULL;
    fuzz_require(fl_onnx_new(&onnx, &error) == FL_OK);
    fuzz_require(fl_onnx_translate(onnx, &source, &error) == FL_OK);
    fl_onnx_free(onnx);
}

static void build(const json_t *card, size_t entries) {
    fl_error error;
    fl_graph *graph = NULL;
    fl_data_shape shape;
    size_t blamed = 0;
    const fl_status status = fl_card_build_blaming(card, &graph, &shape, &blamed, &error);
    fuzz_require(status != FL_FAILED);
    if (status == FL_OK)
        translate(graph, &shape);
    else
        fuzz_require(!graph && (blamed == SIZE_MAX || blamed < entries));
    fl_graph_free(graph);
    fl_data_shape_free(&shape);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fl_error error;
    json_t *card = NULL;
    if (fl_yaml_parse((const char *)data, size, "input", &card, NULL, &error) != FL_OK)
        return 0;
    const size_t entries = json_array_size(json_object_get(card, "layers"));
    if (entries > 0)
        build(card, entries);
    json_decref(card);
    return 0;
}
