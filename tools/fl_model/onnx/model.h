/* A trained graph as an ONNX model, with the inputs and outputs that docs/onnx.md gives. */
#ifndef FL_TOOLS_FL_MODEL_ONNX_MODEL_H
#define FL_TOOLS_FL_MODEL_ONNX_MODEL_H

#include "datasets/table.h"
#include "nn/graph.h"
#include "writer.h"

/* All of it is borrowed until the model is saved. */
typedef struct {
    const fl_graph *graph; /* of any kind but a detector */
    const float *weights;
    const fl_table *table; /* whose encoding goes into the model, or NULL */
    int64_t classes;
    bool regresses, every_step;
} fl_onnx_source;

fl_status fl_onnx_translate(fl_onnx *onnx, const fl_onnx_source *source, fl_error *error);

#endif
