#ifndef FL_NN_CUDA_OPERATIONS_OPERATIONS_H
#define FL_NN_CUDA_OPERATIONS_OPERATIONS_H

#include "nn/cuda/engine.h"
#include "nn/cuda/kernels/moves.h"

extern const fl_cuda_operation_type fl_cuda_input_operation, fl_cuda_stem_operation, fl_cuda_pooled_operation,
    fl_cuda_small_gru_operation, fl_cuda_linear_operation, fl_cuda_convolution_operation,
    fl_cuda_tail_operation, fl_cuda_norm_operation, fl_cuda_max_pool_operation, fl_cuda_dropout_operation,
    fl_cuda_embedding_operation, fl_cuda_gru_operation, fl_cuda_scores_operation,
    fl_cuda_anchor_scores_operation, fl_cuda_roi_align_operation, fl_cuda_region_scores_operation,
    fl_cuda_recurrent_operation, fl_cuda_pool_operation, fl_cuda_activation_operation,
    fl_cuda_elementwise_operation, fl_cuda_lrn_operation, fl_cuda_concat_operation, fl_cuda_slice_operation,
    fl_cuda_reshape_operation, fl_cuda_reduction_operation;

/* The loss of a graph for images or a table, which is no node: it follows the last. */
extern const fl_cuda_operation_type fl_cuda_objective_operation;

/* Replaces a convolution whose gradient comes only from sampled anchors. */
extern const fl_cuda_operation_type fl_cuda_sampled_operation;

/* Takes the anchor scores, and waits for their inputs. */
fl_anchor_outputs fl_cuda_read_anchors(fl_cuda_operation *operation);

/* The node after the operation's last, if it is of this kind and that one's only reader; or NULL. */
const fl_node *fl_cuda_follower(const fl_cuda_operation *operation, fl_layer_kind kind);

/* Extends a convolution over a ReLU and a max-pool whose windows lie side by side, if they follow it. */
bool fl_cuda_match_pooled(fl_cuda_operation *operation);

static inline bool fl_cuda_is_pointwise(const fl_node *node) {
    const fl_window window = node->layer.window;
    return node->layer.kind == FL_LAYER_CONVOLUTION && !node->irregular && window.kernel == 1 &&
           window.stride == 1 && window.padding == 0;
}

/* Whether it is a GRU as cuDNN and the kernel for small ones have it: over sessions, and with both biases. */
static inline bool fl_cuda_is_standard_gru(const fl_cuda_operation *operation) {
    const fl_layer *layer = &operation->node->layer;
    return layer->kind == FL_LAYER_GRU && !layer->one_bias &&
           operation->engine->graph->sample_kind == FL_SAMPLE_SESSION;
}

/* Of a convolution or a pool that is the operation's first node. */
static inline fl_cudnn_slide fl_cuda_slide(const fl_cuda_operation *operation) {
    return (fl_cudnn_slide){fl_cuda_input_extent(operation), operation->engine->extents[operation->first],
                            operation->node->layer.window, operation->node->slide,
                            operation->node->layer.groups};
}

/* Of a convolution or a linear layer; NULL if it has none. */
static inline const float *fl_cuda_bias(const fl_cuda_operation *operation) {
    const fl_node *node = operation->node;
    return node->tensor_count > 1 ? fl_cuda_tensor(operation->engine, node->first_tensor + 1) : NULL;
}

static inline fl_cuda_sink fl_cuda_bias_sink(const fl_cuda_operation *operation) {
    const fl_node *node = operation->node;
    return node->tensor_count > 1 ? fl_cuda_tensor_sink(operation->engine, node->first_tensor + 1)
                                  : (fl_cuda_sink){0};
}

/* An operation's first node, which is a convolution, without its bias. */
void fl_cuda_ask_convolution_scratch(fl_cuda_operation *operation, fl_cudnn_direction direction);
void fl_cuda_convolution_plan(fl_cuda_operation *operation);
void fl_cuda_convolve(fl_cuda_operation *operation, float *output);
void fl_cuda_convolve_back(fl_cuda_operation *operation, const float *gradient);

/* What a recurrent layer does for all its steps at once. It begins with the input's products. Going back, it
 * finishes with the gradients of its input and its tensors, from those of the two products and the states
 * before each step. */
void fl_cuda_begin_recurrence(const fl_cuda_operation *operation, float *products);
void fl_cuda_finish_recurrence(const fl_cuda_operation *operation, const float *before,
                               const float *input_gradients, const float *state_gradients);

/* Copies rows, as fl_cuda_gather does. */
void fl_cuda_gather_rows(fl_cuda_lane *lane, const float *from, const int32_t *rows, int64_t count,
                         int64_t width, fl_cuda_sink to);

/* Chains the rows that go to the same place, for a scatter that adds; a negative place is none. `firsts` has
 * a value for each place, which is -1 before and after. */
void fl_cuda_link_rows(const int32_t *rows, int32_t count, int32_t *firsts, fl_link *links);

#endif
