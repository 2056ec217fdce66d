/* cuDNN's calls for recurrent networks: their descriptors, sizes and checks. The arithmetic is in gru.c. */
#include "tests/cuda/double/gru.h"

#include <stdlib.h>
#include <string.h>

static fl_double_gru read_network(cudnnHandle_t handle, cudnnRNNDescriptor_t descriptor) {
    fl_double_dnn_stream(handle);
    cudnnRNNAlgo_t algorithm;
    cudnnRNNMode_t cell;
    cudnnRNNBiasMode_t biases;
    cudnnDirectionMode_t direction;
    cudnnRNNInputMode_t input;
    cudnnDataType_t type, precision;
    cudnnMathType_t math;
    cudnnDropoutDescriptor_t dropout;
    int32_t inputs, hidden, projection, layers;
    uint32_t flags;
    FL_DOUBLE_REAL(cudnnGetRNNDescriptor_v8(descriptor, &algorithm, &cell, &biases, &direction, &input, &type,
                                            &precision, &math, &inputs, &hidden, &projection, &layers,
                                            &dropout, &flags));
    FL_DOUBLE_MODELS(algorithm == CUDNN_RNN_ALGO_STANDARD && cell == CUDNN_GRU && layers == 1);
    FL_DOUBLE_MODELS(biases == CUDNN_RNN_DOUBLE_BIAS && direction == CUDNN_UNIDIRECTIONAL);
    FL_DOUBLE_MODELS(input == CUDNN_LINEAR_INPUT && projection == hidden);
    FL_DOUBLE_MODELS(type == CUDNN_DATA_FLOAT && precision == CUDNN_DATA_FLOAT);
    return (fl_double_gru){.inputs = inputs, .hidden = hidden, .tf32 = fl_double_allows_tf32(math)};
}

static size_t size_of(const fl_double_gru *gru) {
    return sizeof *gru + (size_t)gru->sequences * sizeof *gru->lengths;
}

/* The network with the sequences of a descriptor, whose vectors must have `width` values. To be freed. */
static fl_double_gru *read_sequences(fl_double_gru network, cudnnRNNDataDescriptor_t descriptor,
                                     int64_t width) {
    cudnnDataType_t type;
    cudnnRNNDataLayout_t layout;
    int steps, sequences, vector;
    float padding;
    FL_DOUBLE_REAL(cudnnGetRNNDataDescriptor(descriptor, &type, &layout, &steps, &sequences, &vector, 0, NULL,
                                             &padding));
    FL_DOUBLE_MODELS(type == CUDNN_DATA_FLOAT && layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED);
    FL_DOUBLE_NEED(vector == width, "a descriptor has vectors of %d values, not %d", vector, (int)width);
    network.steps = steps;
    network.sequences = sequences;
    fl_double_gru *gru = fl_double_host_memory(size_of(&network));
    *gru = network;
    FL_DOUBLE_REAL(cudnnGetRNNDataDescriptor(descriptor, &type, &layout, &steps, &sequences, &vector,
                                             sequences, gru->lengths, &padding));
    for (int i = 0; i < sequences; i++) {
        FL_DOUBLE_NEED(gru->lengths[i] > 0, "an empty sequence is not modelled");
        FL_DOUBLE_NEED(i == 0 || gru->lengths[i] <= gru->lengths[i - 1],
                       "packed sequences must come longest first");
        gru->rows += gru->lengths[i];
    }
    /* cuDNN does not say which batch needs the most, so here a long one needs more than a wide one. */
    gru->workspace_bytes =
        (size_t)((gru->rows + 2 * gru->sequences + 8 * gru->steps) * gru->hidden) * sizeof(float);
    return gru;
}

static size_t weight_bytes(const fl_double_gru *gru) {
    return (size_t)fl_double_gru_bias(gru, 2 * FL_DOUBLE_GATES) * sizeof(float);
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t handle, cudnnRNNDescriptor_t rnnDesc,
                                         size_t *weightSpaceSize) {
    FL_DOUBLE_CALL();
    fl_double_gru gru = read_network(handle, rnnDesc);
    *weightSpaceSize = weight_bytes(&gru);
    return CUDNN_STATUS_SUCCESS;
}

static void describe_part(cudnnTensorDescriptor_t descriptor, int rows, int columns) {
    if (descriptor)
        FL_DOUBLE_REAL(cudnnSetTensorNdDescriptor(descriptor, CUDNN_DATA_FLOAT, 3, (int[]){1, rows, columns},
                                                  (int[]){rows * columns, columns, 1}));
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t handle, cudnnRNNDescriptor_t rnnDesc, int32_t pseudoLayer,
                                      size_t weightSpaceSize, const void *weightSpace, int32_t linLayerID,
                                      cudnnTensorDescriptor_t mDesc, void **mAddr,
                                      cudnnTensorDescriptor_t bDesc, void **bAddr) {
    FL_DOUBLE_CALL();
    fl_double_gru gru = read_network(handle, rnnDesc);
    FL_DOUBLE_NEED(pseudoLayer == 0 && linLayerID >= 0 && linLayerID < 2 * FL_DOUBLE_GATES,
                   "there is no such layer");
    fl_double_check_space("the weight space", weightSpace, weightSpaceSize, weight_bytes(&gru));
    describe_part(mDesc, (int)gru.hidden, (int)(linLayerID < FL_DOUBLE_GATES ? gru.inputs : gru.hidden));
    describe_part(bDesc, (int)gru.hidden, 1);
    if (mAddr)
        *mAddr = (float *)weightSpace + fl_double_gru_matrix(&gru, linLayerID);
    if (bAddr)
        *bAddr = (float *)weightSpace + fl_double_gru_bias(&gru, linLayerID);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t handle, cudnnRNNDescriptor_t rnnDesc,
                                        cudnnForwardMode_t fwdMode, cudnnRNNDataDescriptor_t xDesc,
                                        size_t *workSpaceSize, size_t *reserveSpaceSize) {
    FL_DOUBLE_CALL();
    fl_double_gru network = read_network(handle, rnnDesc),
                  *gru = read_sequences(network, xDesc, network.inputs);
    *workSpaceSize = gru->workspace_bytes;
    if (reserveSpaceSize)
        *reserveSpaceSize = fwdMode == CUDNN_FWD_MODE_TRAINING ? fl_double_gru_reserve_bytes(gru) : 0;
    free(gru);
    return CUDNN_STATUS_SUCCESS;
}

/* What the three calls that compute have in common. */
typedef struct {
    cudnnHandle_t handle;
    cudnnRNNDescriptor_t network;
    const int32_t *device_lengths;
    cudnnRNNDataDescriptor_t x, y;
    cudnnTensorDescriptor_t state;
    size_t weight_bytes;
    const void *weights;
    size_t workspace_bytes;
    void *workspace;
} operands;

static void check_state(const fl_double_gru *gru, cudnnTensorDescriptor_t descriptor) {
    cudnnDataType_t type;
    int rank, sizes[CUDNN_DIM_MAX], strides[CUDNN_DIM_MAX];
    FL_DOUBLE_REAL(cudnnGetTensorNdDescriptor(descriptor, CUDNN_DIM_MAX, &type, &rank, sizes, strides));
    FL_DOUBLE_NEED(type == CUDNN_DATA_FLOAT && rank == 3 && sizes[0] == 1 && sizes[1] == gru->sequences &&
                       sizes[2] == gru->hidden && strides[1] == gru->hidden && strides[2] == 1,
                   "the hidden state must be 1 x %d x %d, and packed", (int)gru->sequences, (int)gru->hidden);
}

static fl_double_gru *read_call(operands given) {
    fl_double_gru network = read_network(given.handle, given.network);
    fl_double_gru *gru = read_sequences(network, given.x, network.inputs);
    fl_double_gru *outputs = read_sequences(network, given.y, network.hidden);
    FL_DOUBLE_NEED(gru->sequences == outputs->sequences && gru->steps == outputs->steps &&
                       memcmp(gru->lengths, outputs->lengths, (size_t)gru->sequences * sizeof(int)) == 0,
                   "x and y have different sequences");
    free(outputs);
    check_state(gru, given.state);
    if (given.device_lengths)
        fl_double_check_range("the lengths", given.device_lengths, (size_t)gru->sequences * sizeof(int32_t));
    fl_double_check_space("the weight space", given.weights, given.weight_bytes, weight_bytes(gru));
    fl_double_check_space("the workspace", given.workspace, given.workspace_bytes, gru->workspace_bytes);
    gru->device_lengths = given.device_lengths;
    gru->weights = (float *)given.weights;
    gru->workspace = given.workspace;
    return gru;
}

static float *rows_at(const char *name, const fl_double_gru *gru, const void *at, int64_t width) {
    fl_double_check_floats(name, at, gru->rows * width);
    return (float *)at;
}

static void take_reserve(fl_double_gru *gru, void *reserve, size_t bytes) {
    fl_double_check_space("the reserve", reserve, bytes, fl_double_gru_reserve_bytes(gru));
    gru->reserve = reserve;
}

static cudnnStatus_t queue(cudnnHandle_t handle, void (*run)(const void *), fl_double_gru *gru) {
    cudaStream_t stream = fl_double_dnn_stream(handle);
    FL_DOUBLE_NEED(!fl_double_is_capturing(stream), "is not modelled in a capture");
    fl_double_counted.rounded_calls += gru->tf32;
    const bool fails = fl_double_work_fails(stream);
    if (!fails)
        fl_double_queue(stream, (fl_double_task){.run = run}, gru, size_of(gru));
    free(gru);
    return fails ? CUDNN_STATUS_EXECUTION_FAILED : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t rnnDesc, cudnnForwardMode_t fwdMode,
                              const int32_t devSeqLengths[], cudnnRNNDataDescriptor_t xDesc, const void *x,
                              cudnnRNNDataDescriptor_t yDesc, void *y, cudnnTensorDescriptor_t hDesc,
                              const void *hx, void *hy, cudnnTensorDescriptor_t cDesc, const void *cx,
                              void *cy, size_t weightSpaceSize, const void *weightSpace, size_t workSpaceSize,
                              void *workSpace, size_t reserveSpaceSize, void *reserveSpace) {
    FL_DOUBLE_CALL();
    (void)cDesc; /* Only an LSTM has cells. */
    FL_DOUBLE_MODELS(!hx && !hy && !cx && !cy);
    fl_double_gru *gru = read_call((operands){handle, rnnDesc, devSeqLengths, xDesc, yDesc, hDesc,
                                              weightSpaceSize, weightSpace, workSpaceSize, workSpace});
    gru->x = rows_at("x", gru, x, gru->inputs);
    gru->y = rows_at("y", gru, y, gru->hidden);
    FL_DOUBLE_NEED(x != y, "x and y overlap");
    if (fwdMode == CUDNN_FWD_MODE_TRAINING)
        take_reserve(gru, reserveSpace, reserveSpaceSize);
    return queue(handle, fl_double_gru_forward, gru);
}

cudnnStatus_t cudnnRNNBackwardData_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnnDesc,
                                      const int32_t devSeqLengths[], cudnnRNNDataDescriptor_t yDesc,
                                      const void *y, const void *dy, cudnnRNNDataDescriptor_t xDesc, void *dx,
                                      cudnnTensorDescriptor_t hDesc, const void *hx, const void *dhy,
                                      void *dhx, cudnnTensorDescriptor_t cDesc, const void *cx,
                                      const void *dcy, void *dcx, size_t weightSpaceSize,
                                      const void *weightSpace, size_t workSpaceSize, void *workSpace,
                                      size_t reserveSpaceSize, void *reserveSpace) {
    FL_DOUBLE_CALL();
    (void)cDesc;
    FL_DOUBLE_MODELS(!hx && !dhy && !dhx && !cx && !dcy && !dcx);
    fl_double_gru *gru = read_call((operands){handle, rnnDesc, devSeqLengths, xDesc, yDesc, hDesc,
                                              weightSpaceSize, weightSpace, workSpaceSize, workSpace});
    gru->y = rows_at("y", gru, y, gru->hidden);
    gru->dy = rows_at("dy", gru, dy, gru->hidden);
    gru->dx = rows_at("dx", gru, dx, gru->inputs);
    FL_DOUBLE_NEED(dx != dy && dx != y, "dx overlaps y or dy");
    take_reserve(gru, reserveSpace, reserveSpaceSize);
    return queue(handle, fl_double_gru_backward_data, gru);
}

cudnnStatus_t cudnnRNNBackwardWeights_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnnDesc,
                                         cudnnWgradMode_t addGrad, const int32_t devSeqLengths[],
                                         cudnnRNNDataDescriptor_t xDesc, const void *x,
                                         cudnnTensorDescriptor_t hDesc, const void *hx,
                                         cudnnRNNDataDescriptor_t yDesc, const void *y,
                                         size_t weightSpaceSize, void *dweightSpace, size_t workSpaceSize,
                                         void *workSpace, size_t reserveSpaceSize, void *reserveSpace) {
    FL_DOUBLE_CALL();
    FL_DOUBLE_MODELS(addGrad == CUDNN_WGRAD_MODE_ADD && !hx);
    fl_double_gru *gru = read_call((operands){handle, rnnDesc, devSeqLengths, xDesc, yDesc, hDesc,
                                              weightSpaceSize, dweightSpace, workSpaceSize, workSpace});
    gru->x = rows_at("x", gru, x, gru->inputs);
    gru->y = rows_at("y", gru, y, gru->hidden);
    take_reserve(gru, reserveSpace, reserveSpaceSize);
    return queue(handle, fl_double_gru_backward_weights, gru);
}
