/* What operations ask of their engine while they run. */
#include "nn/cuda/engine.h"

fl_cuda_sink fl_cuda_gradient_sink(fl_cuda_engine *engine, size_t node) {
    fl_cuda_value *value = &engine->values[node];
    const fl_cuda_sink sink = {value->gradient, value->has_gradient};
    value->has_gradient = true;
    return sink;
}

fl_cuda_sink fl_cuda_tensor_sink(fl_cuda_engine *engine, size_t tensor) {
    const fl_cuda_sink sink = {fl_cuda_learns(engine, tensor) ? fl_cuda_tensor_gradient(engine, tensor)
                                                              : NULL,
                               engine->tensor_has_gradient[tensor]};
    engine->tensor_has_gradient[tensor] = true;
    return sink;
}

float *fl_cuda_gradient_to_add_to(fl_cuda_engine *engine, size_t node) {
    const fl_cuda_sink sink = fl_cuda_gradient_sink(engine, node);
    const fl_cuda_cells *cells = engine->values[node].cells;
    const fl_extent extent = engine->extents[node];
    if (sink.values && !sink.adds)
        fl_cuda_zero(engine->main, sink.values,
                     fl_cuda_floats(cells ? cells->count * extent.shape.channels : fl_extent_size(extent)));
    return sink.values;
}

fl_tally *fl_cuda_tallies(fl_cuda_engine *engine, int64_t rows) {
    engine->tallies_used = FL_MAX(engine->tallies_used, rows);
    return engine->tallies;
}
