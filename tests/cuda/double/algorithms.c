/* The algorithms that the double offers for a convolution. They compute alike, but differ as a GPU's do: the
 * first choice for a gradient is not repeatable, some need a workspace, and the last is not supported. */
#include "tests/cuda/double/convolution.h"

typedef struct {
    int algorithm;
    bool supported, repeatable, needs_workspace;
} offer;

enum { OFFERS = 4 };

static const offer offers[][OFFERS] = {
    [FL_DOUBLE_FORWARD] = {{CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, true, true, true},
                           {CUDNN_CONVOLUTION_FWD_ALGO_GEMM, true, true, true},
                           {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, true, true, false},
                           {CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, false, true, false}},
    [FL_DOUBLE_BACKWARD_DATA] = {{CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, true, false, false},
                                 {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, true, true, true},
                                 {CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT, false, true, false},
                                 {CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD, false, true, false}},
    [FL_DOUBLE_BACKWARD_FILTER] = {{CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3, true, false, true},
                                   {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, true, false, false},
                                   {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, true, true, true},
                                   {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD, false, true, false}}};

static size_t workspace_bytes(const fl_double_convolution *convolution, const offer *offered) {
    const fl_double_tensor *y = &convolution->y;
    return offered->needs_workspace ? 1024 + sizeof(int) * (size_t)y->n * (size_t)y->h * (size_t)y->w : 0;
}

static const offer *find(fl_double_direction direction, int algorithm) {
    for (const offer *offered = offers[direction]; offered < offers[direction] + OFFERS; offered++)
        if (offered->algorithm == algorithm && offered->supported)
            return offered;
    return NULL;
}

static int refusals;

void fl_double_refuse_algorithms(int count) {
    FL_DOUBLE_CALL();
    refusals = count;
}

bool fl_double_algorithm_refuses(fl_double_direction direction, int algorithm) {
    const offer *offered = find(direction, algorithm);
    return offered && offered - offers[direction] < refusals;
}

size_t fl_double_use_algorithm(const fl_double_convolution *convolution, fl_double_direction direction,
                               int algorithm, const void *workspace, size_t bytes) {
    const offer *offered = find(direction, algorithm);
    FL_DOUBLE_NEED(offered, "algorithm %d is not supported", algorithm);
    fl_double_check_space("the workspace", workspace, bytes, workspace_bytes(convolution, offered));
    fl_double_counted.unrepeatable_calls += !offered->repeatable;
    return workspace_bytes(convolution, offered);
}

static cudnnStatus_t measure(cudnnHandle_t handle, fl_double_convolution convolution,
                             fl_double_direction direction, int algorithm, size_t *bytes) {
    fl_double_dnn_stream(handle);
    const offer *offered = find(direction, algorithm);
    if (!offered)
        return CUDNN_STATUS_NOT_SUPPORTED;
    *bytes = workspace_bytes(&convolution, offered);
    return CUDNN_STATUS_SUCCESS;
}

/* Counts a search, and says how many results it has. */
static int search(cudnnHandle_t handle, int requested) {
    fl_double_dnn_stream(handle);
    FL_DOUBLE_NEED(requested > 0, "it asks for no algorithm");
    fl_double_counted.searches++;
    return requested < OFFERS ? requested : OFFERS;
}

/* The three kinds of result have the same fields, but not the same type. */
#define DESCRIBE(result, offered, convolution)                                                               \
    do {                                                                                                     \
        (result).algo = (offered).algorithm;                                                                 \
        (result).status = (offered).supported ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;           \
        (result).time = -1;                                                                                  \
        (result).memory = workspace_bytes(&(convolution), &(offered));                                       \
        (result).determinism = (offered).repeatable ? CUDNN_DETERMINISTIC : CUDNN_NON_DETERMINISTIC;         \
        (result).mathType = (convolution).math;                                                              \
    } while (0)

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t handle, cudnnTensorDescriptor_t srcDesc,
                                                     cudnnFilterDescriptor_t filterDesc,
                                                     cudnnConvolutionDescriptor_t convDesc,
                                                     cudnnTensorDescriptor_t destDesc, int requestedAlgoCount,
                                                     int *returnedAlgoCount,
                                                     cudnnConvolutionFwdAlgoPerf_t *perfResults) {
    FL_DOUBLE_CALL();
    fl_double_convolution convolution = fl_double_read_convolution(srcDesc, filterDesc, convDesc, destDesc);
    *returnedAlgoCount = search(handle, requestedAlgoCount);
    for (int i = 0; i < *returnedAlgoCount; i++)
        DESCRIBE(perfResults[i], offers[FL_DOUBLE_FORWARD][i], convolution);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, cudnnFilterDescriptor_t filterDesc, cudnnTensorDescriptor_t diffDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t gradDesc, int requestedAlgoCount,
    int *returnedAlgoCount, cudnnConvolutionBwdDataAlgoPerf_t *perfResults) {
    FL_DOUBLE_CALL();
    fl_double_convolution convolution = fl_double_read_convolution(gradDesc, filterDesc, convDesc, diffDesc);
    *returnedAlgoCount = search(handle, requestedAlgoCount);
    for (int i = 0; i < *returnedAlgoCount; i++)
        DESCRIBE(perfResults[i], offers[FL_DOUBLE_BACKWARD_DATA][i], convolution);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t srcDesc, cudnnTensorDescriptor_t diffDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnFilterDescriptor_t gradDesc, int requestedAlgoCount,
    int *returnedAlgoCount, cudnnConvolutionBwdFilterAlgoPerf_t *perfResults) {
    FL_DOUBLE_CALL();
    fl_double_convolution convolution = fl_double_read_convolution(srcDesc, gradDesc, convDesc, diffDesc);
    *returnedAlgoCount = search(handle, requestedAlgoCount);
    for (int i = 0; i < *returnedAlgoCount; i++)
        DESCRIBE(perfResults[i], offers[FL_DOUBLE_BACKWARD_FILTER][i], convolution);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc,
                                                      cudnnFilterDescriptor_t wDesc,
                                                      cudnnConvolutionDescriptor_t convDesc,
                                                      cudnnTensorDescriptor_t yDesc,
                                                      cudnnConvolutionFwdAlgo_t algo, size_t *sizeInBytes) {
    FL_DOUBLE_CALL();
    return measure(handle, fl_double_read_convolution(xDesc, wDesc, convDesc, yDesc), FL_DOUBLE_FORWARD,
                   (int)algo, sizeInBytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t wDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t dxDesc, cudnnConvolutionBwdDataAlgo_t algo,
    size_t *sizeInBytes) {
    FL_DOUBLE_CALL();
    return measure(handle, fl_double_read_convolution(dxDesc, wDesc, convDesc, dyDesc),
                   FL_DOUBLE_BACKWARD_DATA, (int)algo, sizeInBytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc, cudnnTensorDescriptor_t dyDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnFilterDescriptor_t gradDesc,
    cudnnConvolutionBwdFilterAlgo_t algo, size_t *sizeInBytes) {
    FL_DOUBLE_CALL();
    return measure(handle, fl_double_read_convolution(xDesc, gradDesc, convDesc, dyDesc),
                   FL_DOUBLE_BACKWARD_FILTER, (int)algo, sizeInBytes);
}
