#include "nn/graph.h"

#include "nn/layers/recurrent.h"

static double recurrent_flops(const fl_graph *graph, const fl_node *node) {
    const fl_tensor *weights = &graph->layout.tensors[node->first_tensor];
    const int64_t steps =
        graph->sample_kind == FL_SAMPLE_SESSION ? 1 : graph->nodes[node->inputs[0]].shape.height;
    return 2 * (double)steps * (double)(weights[FL_FROM_INPUT].size + weights[FL_FROM_STATE].size);
}

double fl_node_flops(const fl_graph *graph, const fl_node *node) {
    const double outputs = (double)fl_shape_size(node->shape);
    const double inputs = (double)fl_shape_size(graph->nodes[node->inputs[0]].shape);
    const double lrn_side = (double)node->layer.lrn.size;
    switch (node->layer.kind) {
    case FL_LAYER_CONVOLUTION:
        return 2 * (double)graph->layout.tensors[node->first_tensor].size * outputs /
               (double)node->shape.channels;
    case FL_LAYER_LINEAR:
    case FL_LAYER_SCORES:
        return 2 * inputs * outputs;
    case FL_LAYER_GRU:
    case FL_LAYER_LSTM:
    case FL_LAYER_RNN:
        return recurrent_flops(graph, node);
    case FL_LAYER_MAX_POOL:
    case FL_LAYER_AVERAGE_POOL:
        return outputs * (double)(node->slide.down.kernel * node->slide.across.kernel);
    case FL_LAYER_LRN:
        return 2 * outputs * lrn_side * (node->layer.lrn.within_channel ? lrn_side : 1);
    case FL_LAYER_BATCH_NORM:
    case FL_LAYER_GROUP_NORM:
        return 2 * outputs;
    case FL_LAYER_ADD:
    case FL_LAYER_UPSAMPLE_ADD:
    case FL_LAYER_ELEMENTWISE:
        return outputs * (double)(node->input_count - 1);
    case FL_LAYER_RELU:
    case FL_LAYER_LEAKY_RELU:
    case FL_LAYER_ELU:
    case FL_LAYER_PRELU:
    case FL_LAYER_SIGMOID:
    case FL_LAYER_TANH:
    case FL_LAYER_SCALE:
    case FL_LAYER_REDUCTION:
        return inputs;
    default:
        return 0;
    }
}
