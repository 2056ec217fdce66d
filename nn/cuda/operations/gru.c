/* One GRU layer by cuDNN, which reads its four tensors where they lie in the plane. */
#include "nn/layers/gru.h"
#include "nn/cuda/operations/operations.h"

typedef struct {
    cudnnRNNDescriptor_t layer;
    cudnnRNNDataDescriptor_t inputs, outputs;
    cudnnTensorDescriptor_t states, unused;
    size_t weight_bytes;
    float *input_gradient; /* where the true one is not wanted, or is to be added to */

    void *work, *reserve;
    size_t work_bytes, reserve_bytes;

    const int32_t *lengths;
    bool is_checked;
} gru_state;

static bool match(fl_cuda_operation *operation) {
    operation->keeps_inputs = operation->keeps_output = true;
    return fl_cuda_is_standard_gru(operation);
}

static int features_of(const fl_cuda_operation *operation) {
    return (int)fl_shape_size(fl_cuda_input_extent(operation).shape);
}

static void describe_batch(fl_cuda_operation *operation, const int32_t *lengths, int count, bool trains) {
    fl_cuda_lane *lane = operation->engine->main;
    gru_state *state = operation->state;
    const int size = (int)operation->node->layer.outputs;
    const cudnnRNNDataLayout_t packed = CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED;
    FL_CUDNN(lane->fault, cudnnSetRNNDataDescriptor(state->inputs, CUDNN_DATA_FLOAT, packed, lengths[0],
                                                    count, features_of(operation), lengths, NULL));
    FL_CUDNN(lane->fault, cudnnSetRNNDataDescriptor(state->outputs, CUDNN_DATA_FLOAT, packed, lengths[0],
                                                    count, size, lengths, NULL));
    FL_CUDNN(lane->fault,
             cudnnSetTensorNdDescriptor(state->states, CUDNN_DATA_FLOAT, 3, (int[]){1, count, size},
                                        (int[]){count * size, size, 1}));
    size_t work = 0, reserve = 0;
    FL_CUDNN(lane->fault,
             cudnnGetRNNTempSpaceSizes(lane->dnn, state->layer,
                                       trains ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE,
                                       state->inputs, &work, &reserve));
    fl_cuda_memory_enlarge(&operation->engine->memory, &state->work, &state->work_bytes, work);
    fl_cuda_memory_enlarge(&operation->engine->memory, &state->reserve, &state->reserve_bytes, reserve);
}

/* Makes room for the widest batch, which has one step. */
static void plan(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    fl_cuda_fault *fault = &engine->fault;
    gru_state *state = operation->state;
    const int size = (int)operation->node->layer.outputs, rows = (int)engine->settings.max_batch;
    FL_CUDNN(fault, cudnnCreateRNNDescriptor(&state->layer));
    FL_CUDNN(fault, cudnnCreateRNNDataDescriptor(&state->inputs));
    FL_CUDNN(fault, cudnnCreateRNNDataDescriptor(&state->outputs));
    FL_CUDNN(fault, cudnnCreateTensorDescriptor(&state->states));
    FL_CUDNN(fault, cudnnCreateTensorDescriptor(&state->unused));
    FL_CUDNN(fault, cudnnSetRNNDescriptor_v8(
                        state->layer, CUDNN_RNN_ALGO_STANDARD, CUDNN_GRU, CUDNN_RNN_DOUBLE_BIAS,
                        CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT,
                        engine->settings.tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH, features_of(operation),
                        size, size, 1, NULL, CUDNN_RNN_PADDED_IO_DISABLED));
    FL_CUDNN(fault, cudnnGetRNNWeightSpaceSize(engine->main->dnn, state->layer, &state->weight_bytes));
    fl_cuda_post_expect(&engine->post, (size_t)rows * sizeof *state->lengths);
    if (operation->goes_back)
        fl_cuda_ask_brief(operation, &state->input_gradient,
                          fl_cuda_floats(fl_extent_size(fl_cuda_input_extent(operation))), true);
    int32_t *lengths = fl_cuda_memory_host(&engine->memory, (size_t)rows, sizeof *lengths);
    if (!lengths)
        return;
    for (int i = 0; i < rows; i++)
        lengths[i] = 1;
    describe_batch(operation, lengths, rows, false);
    if (operation->goes_back)
        describe_batch(operation, lengths, rows, true);
}

/* cuDNN numbers a GRU's matrices as PyTorch orders them, but does not promise where it keeps them. */
static void check_layout(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const gru_state *state = operation->state;
    const size_t first = operation->node->first_tensor;
    const fl_tensor *tensors = &engine->graph->layout.tensors[first];
    const size_t bytes = fl_cuda_floats(tensors[0].size + tensors[1].size + 2 * tensors[2].size);
    bool agrees = state->weight_bytes >= bytes &&
                  state->weight_bytes <= fl_cuda_floats(fl_cuda_aligned((int64_t)(bytes / sizeof(float))));
    for (int id = 0; id < FL_GRU_SOURCES * FL_GATES; id++) {
        const size_t source = (size_t)id / FL_GATES, bias = FL_GRU_SOURCES + source;
        void *matrix = NULL, *vector = NULL;
        FL_CUDNN(&engine->fault, cudnnGetRNNWeightParams(engine->main->dnn, state->layer, 0,
                                                         state->weight_bytes, fl_cuda_tensor(engine, first),
                                                         id, state->states, &matrix, state->unused, &vector));
        agrees &= matrix ==
                  fl_cuda_tensor(engine, first + source) + id % FL_GATES * tensors[source].size / FL_GATES;
        agrees &=
            vector == fl_cuda_tensor(engine, first + bias) + id % FL_GATES * tensors[bias].size / FL_GATES;
    }
    if (!agrees)
        fl_cuda_fail(&engine->fault, "this cuDNN keeps a GRU's weights in an unknown layout");
}

static bool keeps_gates(const fl_cuda_operation *operation) {
    return operation->goes_back && fl_cuda_is_training(operation->engine);
}

static void stage(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    gru_state *state = operation->state;
    const fl_sessions *sessions = engine->pass->sessions;
    if (!state->is_checked)
        check_layout(operation);
    state->is_checked = true;
    state->lengths =
        fl_cuda_post_copy(&engine->post, sessions->lengths, (size_t)sessions->count * sizeof(int32_t));
    describe_batch(operation, sessions->lengths, (int)sessions->count, keeps_gates(operation));
}

static void forward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    const gru_state *state = operation->state;
    const bool keeps = keeps_gates(operation);
    FL_CUDNN(&engine->fault,
             cudnnRNNForward(engine->main->dnn, state->layer,
                             keeps ? CUDNN_FWD_MODE_TRAINING : CUDNN_FWD_MODE_INFERENCE, state->lengths,
                             state->inputs, fl_cuda_input(operation)->values, state->outputs,
                             fl_cuda_output(operation)->values, state->states, NULL, NULL, state->states,
                             NULL, NULL, state->weight_bytes,
                             fl_cuda_tensor(engine, operation->node->first_tensor), state->work_bytes,
                             state->work, keeps ? state->reserve_bytes : 0, keeps ? state->reserve : NULL));
}

static void backward(fl_cuda_operation *operation) {
    fl_cuda_engine *engine = operation->engine;
    fl_cuda_lane *lane = engine->main;
    const gru_state *state = operation->state;
    const fl_cuda_value *output = fl_cuda_output(operation);
    const fl_cuda_sink input = fl_cuda_gradient_sink(engine, operation->inputs[0]);
    float *to_input = input.values && !input.adds ? input.values : state->input_gradient;
    float *to_weights = fl_cuda_tensor_gradient(engine, operation->node->first_tensor);
    FL_CUDNN(lane->fault,
             cudnnRNNBackwardData_v8(lane->dnn, state->layer, state->lengths, state->outputs, output->values,
                                     output->gradient, state->inputs, to_input, state->states, NULL, NULL,
                                     NULL, state->states, NULL, NULL, NULL, state->weight_bytes,
                                     fl_cuda_tensor(engine, operation->node->first_tensor), state->work_bytes,
                                     state->work, state->reserve_bytes, state->reserve));
    if (input.adds)
        fl_cuda_gather_rows(lane, to_input, NULL, 1, fl_extent_size(fl_cuda_input_extent(operation)), input);
    fl_cuda_zero(lane, to_weights, state->weight_bytes);
    FL_CUDNN(lane->fault, cudnnRNNBackwardWeights_v8(
                              lane->dnn, state->layer, CUDNN_WGRAD_MODE_ADD, state->lengths, state->inputs,
                              fl_cuda_input(operation)->values, state->states, NULL, state->outputs,
                              output->values, state->weight_bytes, to_weights, state->work_bytes, state->work,
                              state->reserve_bytes, state->reserve));
}

static void release(fl_cuda_operation *operation) {
    const gru_state *state = operation->state;
    if (state->layer)
        cudnnDestroyRNNDescriptor(state->layer);
    if (state->inputs)
        cudnnDestroyRNNDataDescriptor(state->inputs);
    if (state->outputs)
        cudnnDestroyRNNDataDescriptor(state->outputs);
    if (state->states)
        cudnnDestroyTensorDescriptor(state->states);
    if (state->unused)
        cudnnDestroyTensorDescriptor(state->unused);
}

const fl_cuda_operation_type fl_cuda_gru_operation = {.match = match,
                                                      .plan = plan,
                                                      .stage = stage,
                                                      .forward = forward,
                                                      .backward = backward,
                                                      .release = release,
                                                      .state_size = sizeof(gru_state)};
