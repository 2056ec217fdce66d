/* Max-pooling by cuDNN. */
#include "nn/cuda/operations/operations.h"

static bool match(fl_cuda_operation *operation) {
    const fl_node *node = operation->node;
    operation->keeps_inputs = operation->keeps_output = true;
    return node->layer.kind == FL_LAYER_MAX_POOL && !node->irregular && node->layer.fit != FL_FIT_GLOBAL;
}

static void forward(fl_cuda_operation *operation) {
    const fl_cudnn_slide slide = fl_cuda_slide(operation);
    fl_cudnn_pool(operation->engine->cudnn, operation->engine->main, &slide, fl_cuda_input(operation)->values,
                  fl_cuda_output(operation)->values);
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const fl_cudnn_slide slide = fl_cuda_slide(operation);
    const fl_cuda_value *output = fl_cuda_output(operation);
    fl_cudnn_unpool(engine->cudnn, engine->main, &slide, fl_cuda_input(operation)->values, output->values,
                    output->gradient, fl_cuda_gradient_sink(engine, operation->inputs[0]));
}

const fl_cuda_operation_type fl_cuda_max_pool_operation = {
    .match = match, .forward = forward, .backward = backward};
