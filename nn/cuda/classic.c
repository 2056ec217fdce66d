#include "nn/cuda/classic.h"

#include <stdlib.h>
#include <string.h>

#ifndef CUDNN_STATUS_CATEGORY /* before cuDNN 9, a status has no finer kinds */
#define CUDNN_STATUS_CATEGORY(status) (status)
#endif

enum { CHOICES = 1 << 13, MAX_ALGORITHMS = 32, MODERATE_SCRATCH = 1 << 30 };

typedef struct {
    int32_t rows, channels, height, width, outputs, kernel, stride, padding, direction;
} problem;

typedef struct {
    problem problem; /* has no rows while the place is empty */
    int32_t algorithm;
    size_t bytes; /* of scratch */
} choice;

struct fl_cudnn {
    fl_cuda_fault *fault;
    fl_cuda_memory *memory;
    size_t room; /* the most scratch that planning has asked for */
    bool tf32, deterministic;
    cudnnTensorDescriptor_t input, output;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t convolution;
    cudnnPoolingDescriptor_t pooling;
    size_t choice_count;
    choice choices[CHOICES]; /* a hash table */
};

static const float one = 1, zero = 0;

fl_cudnn *fl_cudnn_new(fl_cuda_memory *memory, bool tf32, bool deterministic) {
    fl_cuda_fault *fault = memory->fault;
    fl_cudnn *cudnn = calloc(1, sizeof *cudnn);
    if (!cudnn) {
        fl_cuda_fail(fault, "out of memory");
        return NULL;
    }
    cudnn->fault = fault;
    cudnn->memory = memory;
    cudnn->room = FL_LEAST_SCRATCH;
    cudnn->tf32 = tf32;
    cudnn->deterministic = deterministic;
    FL_CUDNN(fault, cudnnCreateTensorDescriptor(&cudnn->input));
    FL_CUDNN(fault, cudnnCreateTensorDescriptor(&cudnn->output));
    FL_CUDNN(fault, cudnnCreateFilterDescriptor(&cudnn->filter));
    FL_CUDNN(fault, cudnnCreateConvolutionDescriptor(&cudnn->convolution));
    FL_CUDNN(fault, cudnnCreatePoolingDescriptor(&cudnn->pooling));
    return cudnn;
}

void fl_cudnn_free(fl_cudnn *cudnn) {
    if (!cudnn)
        return;
    if (cudnn->input)
        cudnnDestroyTensorDescriptor(cudnn->input);
    if (cudnn->output)
        cudnnDestroyTensorDescriptor(cudnn->output);
    if (cudnn->filter)
        cudnnDestroyFilterDescriptor(cudnn->filter);
    if (cudnn->convolution)
        cudnnDestroyConvolutionDescriptor(cudnn->convolution);
    if (cudnn->pooling)
        cudnnDestroyPoolingDescriptor(cudnn->pooling);
    free(cudnn);
}

static void describe(fl_cudnn *cudnn, cudnnTensorDescriptor_t tensor, fl_extent extent) {
    FL_CUDNN(cudnn->fault, cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT,
                                                      (int)extent.rows, (int)extent.shape.channels,
                                                      (int)extent.shape.height, (int)extent.shape.width));
}

static problem describe_convolution(fl_cudnn *cudnn, fl_cudnn_direction direction,
                                    const fl_cudnn_slide *slide) {
    const fl_shape input = slide->input.shape;
    const problem p = {(int32_t)slide->input.rows,
                       (int32_t)input.channels,
                       (int32_t)input.height,
                       (int32_t)input.width,
                       (int32_t)slide->output.shape.channels,
                       (int32_t)slide->window.kernel,
                       (int32_t)slide->window.stride,
                       (int32_t)slide->window.padding,
                       direction};
    describe(cudnn, cudnn->input, slide->input);
    describe(cudnn, cudnn->output, slide->output);
    FL_CUDNN(cudnn->fault, cudnnSetFilter4dDescriptor(cudnn->filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC,
                                                      p.outputs, p.channels, p.kernel, p.kernel));
    FL_CUDNN(cudnn->fault,
             cudnnSetConvolution2dDescriptor(cudnn->convolution, p.padding, p.padding, p.stride, p.stride, 1,
                                             1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    FL_CUDNN(cudnn->fault, cudnnSetConvolutionMathType(cudnn->convolution,
                                                       cudnn->tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH));
    return p;
}

/* Appends the algorithms that cuDNN's heuristics offer and the settings allow, the best first. */
#define RANK(type, query, ...)                                                                               \
    do {                                                                                                     \
        type offers[MAX_ALGORITHMS];                                                                         \
        int offered = 0;                                                                                     \
        FL_CUDNN(cudnn->fault, query(lane->dnn, __VA_ARGS__, MAX_ALGORITHMS, &offered, offers));             \
        for (int i = 0; i < offered; i++)                                                                    \
            if (offers[i].status == CUDNN_STATUS_SUCCESS &&                                                  \
                (!cudnn->deterministic || offers[i].determinism == CUDNN_DETERMINISTIC))                     \
                algorithms[count++] = (int)offers[i].algo;                                                   \
    } while (0)

static int rank_algorithms(fl_cudnn *cudnn, fl_cuda_lane *lane, fl_cudnn_direction direction,
                           int *algorithms) {
    int count = 0;
    if (direction == FL_TO_OUTPUT)
        RANK(cudnnConvolutionFwdAlgoPerf_t, cudnnGetConvolutionForwardAlgorithm_v7, cudnn->input,
             cudnn->filter, cudnn->convolution, cudnn->output);
    else if (direction == FL_TO_INPUT)
        RANK(cudnnConvolutionBwdDataAlgoPerf_t, cudnnGetConvolutionBackwardDataAlgorithm_v7, cudnn->filter,
             cudnn->output, cudnn->convolution, cudnn->input);
    else
        RANK(cudnnConvolutionBwdFilterAlgoPerf_t, cudnnGetConvolutionBackwardFilterAlgorithm_v7, cudnn->input,
             cudnn->output, cudnn->convolution, cudnn->filter);
    return count;
}

static cudnnStatus_t measure_scratch(const fl_cudnn *cudnn, const fl_cuda_lane *lane,
                                     fl_cudnn_direction direction, int algorithm, size_t *bytes) {
    if (direction == FL_TO_OUTPUT)
        return cudnnGetConvolutionForwardWorkspaceSize(lane->dnn, cudnn->input, cudnn->filter,
                                                       cudnn->convolution, cudnn->output, algorithm, bytes);
    if (direction == FL_TO_INPUT)
        return cudnnGetConvolutionBackwardDataWorkspaceSize(
            lane->dnn, cudnn->filter, cudnn->output, cudnn->convolution, cudnn->input, algorithm, bytes);
    return cudnnGetConvolutionBackwardFilterWorkspaceSize(
        lane->dnn, cudnn->input, cudnn->output, cudnn->convolution, cudnn->filter, algorithm, bytes);
}

/* The best algorithm that needs at most `room`, or else the one that needs least. `refused` has a bit for
 * each that is out of the question. */
static choice choose(fl_cudnn *cudnn, fl_cuda_lane *lane, const problem *p, size_t room, uint32_t refused) {
    int algorithms[MAX_ALGORITHMS];
    const int count = rank_algorithms(cudnn, lane, p->direction, algorithms);
    choice chosen = {*p, -1, SIZE_MAX};
    for (int i = 0; i < count && chosen.bytes > room; i++) {
        size_t bytes = 0;
        if (!(refused >> algorithms[i] & 1) &&
            measure_scratch(cudnn, lane, p->direction, algorithms[i], &bytes) == CUDNN_STATUS_SUCCESS &&
            bytes < chosen.bytes)
            chosen = (choice){*p, algorithms[i], bytes};
    }
    if (chosen.algorithm < 0)
        fl_cuda_fail(cudnn->fault, "cuDNN has no %salgorithm for a %dx%d convolution of %dx%dx%dx%d values",
                     cudnn->deterministic ? "deterministic " : "", p->kernel, p->kernel, p->rows, p->channels,
                     p->height, p->width);
    return chosen;
}

size_t fl_cudnn_convolution_scratch(fl_cudnn *cudnn, fl_cuda_lane *lane, fl_cudnn_direction direction,
                                    const fl_cudnn_slide *slide) {
    const problem p = describe_convolution(cudnn, direction, slide);
    const choice chosen = choose(cudnn, lane, &p, MODERATE_SCRATCH, 0);
    if (chosen.algorithm >= 0)
        cudnn->room = FL_MAX(cudnn->room, chosen.bytes);
    return cudnn->room;
}

static choice *place_of(fl_cudnn *cudnn, const problem *p) {
    uint32_t hash = 0;
    for (size_t i = 0; i < sizeof *p; i++)
        hash = (hash ^ ((const uint8_t *)p)[i]) * 0x01000193U;
    for (;; hash++) {
        choice *place = &cudnn->choices[hash % CHOICES];
        if (place->problem.rows == 0 || memcmp(&place->problem, p, sizeof *p) == 0)
            return place;
    }
}

static cudnnStatus_t run_choice(fl_cudnn *cudnn, fl_cuda_lane *lane, choice chosen, const float *first,
                                const float *second, fl_cuda_sink to) {
    fl_cuda_memory_enlarge(cudnn->memory, &lane->scratch, &lane->scratch_bytes,
                           chosen.algorithm < 0 ? 0 : chosen.bytes);
    if (cudnn->fault->failed)
        return CUDNN_STATUS_EXECUTION_FAILED;
    const float *kept = to.adds ? &one : &zero;
    if (chosen.problem.direction == FL_TO_OUTPUT)
        return cudnnConvolutionForward(lane->dnn, &one, cudnn->input, first, cudnn->filter, second,
                                       cudnn->convolution, chosen.algorithm, lane->scratch, chosen.bytes,
                                       kept, cudnn->output, to.values);
    if (chosen.problem.direction == FL_TO_INPUT)
        return cudnnConvolutionBackwardData(lane->dnn, &one, cudnn->filter, first, cudnn->output, second,
                                            cudnn->convolution, chosen.algorithm, lane->scratch, chosen.bytes,
                                            kept, cudnn->input, to.values);
    return cudnnConvolutionBackwardFilter(lane->dnn, &one, cudnn->input, first, cudnn->output, second,
                                          cudnn->convolution, chosen.algorithm, lane->scratch, chosen.bytes,
                                          kept, cudnn->filter, to.values);
}

/* cuDNN may refuse to run an algorithm that it has offered, so a choice is kept only once it has run. */
static cudnnStatus_t run_first_time(fl_cudnn *cudnn, fl_cuda_lane *lane, const problem *p, const float *first,
                                    const float *second, fl_cuda_sink to) {
    for (uint32_t refused = 0;;) {
        const choice chosen = choose(cudnn, lane, p, cudnn->room, refused);
        const cudnnStatus_t status = run_choice(cudnn, lane, chosen, first, second, to);
        if (status == CUDNN_STATUS_SUCCESS) {
            *place_of(cudnn, p) = chosen;
            cudnn->choice_count++;
        }
        if (chosen.algorithm < 0 || CUDNN_STATUS_CATEGORY(status) != CUDNN_STATUS_NOT_SUPPORTED)
            return status;
        refused |= 1U << chosen.algorithm;
    }
}

void fl_cudnn_convolve(fl_cudnn *cudnn, fl_cuda_lane *lane, fl_cudnn_direction direction,
                       const fl_cudnn_slide *slide, const float *first, const float *second,
                       fl_cuda_sink to) {
    static const char *const calls[] = {[FL_TO_OUTPUT] = "cudnnConvolutionForward",
                                        [FL_TO_INPUT] = "cudnnConvolutionBackwardData",
                                        [FL_TO_WEIGHTS] = "cudnnConvolutionBackwardFilter"};
    if (!to.values)
        return;
    if (cudnn->choice_count > CHOICES / 4 * 3) {
        memset(cudnn->choices, 0, sizeof cudnn->choices);
        cudnn->choice_count = 0;
    }
    const problem p = describe_convolution(cudnn, direction, slide);
    const choice known = *place_of(cudnn, &p);
    fl_cudnn_check(cudnn->fault,
                   known.problem.rows > 0 ? run_choice(cudnn, lane, known, first, second, to)
                                          : run_first_time(cudnn, lane, &p, first, second, to),
                   calls[direction]);
}

static void describe_pooling(fl_cudnn *cudnn, const fl_cudnn_slide *slide) {
    const int kernel = (int)slide->window.kernel, stride = (int)slide->window.stride;
    const int padding = (int)slide->window.padding;
    describe(cudnn, cudnn->input, slide->input);
    describe(cudnn, cudnn->output, slide->output);
    FL_CUDNN(cudnn->fault,
             cudnnSetPooling2dDescriptor(cudnn->pooling, CUDNN_POOLING_MAX_DETERMINISTIC, CUDNN_PROPAGATE_NAN,
                                         kernel, kernel, padding, padding, stride, stride));
}

void fl_cudnn_pool(fl_cudnn *cudnn, fl_cuda_lane *lane, const fl_cudnn_slide *slide, const float *input,
                   float *output) {
    describe_pooling(cudnn, slide);
    FL_CUDNN(cudnn->fault, cudnnPoolingForward(lane->dnn, cudnn->pooling, &one, cudnn->input, input, &zero,
                                               cudnn->output, output));
}

void fl_cudnn_unpool(fl_cudnn *cudnn, fl_cuda_lane *lane, const fl_cudnn_slide *slide, const float *input,
                     const float *output, const float *gradient, fl_cuda_sink to) {
    describe_pooling(cudnn, slide);
    FL_CUDNN(cudnn->fault, cudnnPoolingBackward(lane->dnn, cudnn->pooling, &one, cudnn->output, output,
                                                cudnn->output, gradient, cudnn->input, input,
                                                to.adds ? &one : &zero, cudnn->input, to.values));
}

/* The second descriptor is that of a value for each channel. */
static void describe_batch_norm(fl_cudnn *cudnn, const fl_cudnn_batch_norm *norm) {
    describe(cudnn, cudnn->input, norm->extent);
    FL_CUDNN(cudnn->fault,
             cudnnDeriveBNTensorDescriptor(cudnn->output, cudnn->input, CUDNN_BATCHNORM_SPATIAL));
}

void fl_cudnn_normalise(fl_cudnn *cudnn, fl_cuda_lane *lane, const fl_cudnn_batch_norm *norm, float *output) {
    describe_batch_norm(cudnn, norm);
    FL_CUDNN(cudnn->fault,
             cudnnBatchNormalizationForwardTraining(
                 lane->dnn, CUDNN_BATCHNORM_SPATIAL, &one, &zero, cudnn->input, norm->input, cudnn->input,
                 output, cudnn->output, norm->weight, norm->bias, norm->momentum, norm->running_mean,
                 norm->running_variance, norm->epsilon, norm->saved_mean, norm->saved_inverse));
}

void fl_cudnn_normalise_back(fl_cudnn *cudnn, fl_cuda_lane *lane, const fl_cudnn_batch_norm *norm,
                             const float *gradient, fl_cuda_sink to_input, float *to_weight, float *to_bias) {
    describe_batch_norm(cudnn, norm);
    FL_CUDNN(cudnn->fault, cudnnBatchNormalizationBackward(
                               lane->dnn, CUDNN_BATCHNORM_SPATIAL, &one, to_input.adds ? &one : &zero, &one,
                               &zero, cudnn->input, norm->input, cudnn->input, gradient, cudnn->input,
                               to_input.values, cudnn->output, norm->weight, to_weight, to_bias,
                               norm->epsilon, norm->saved_mean, norm->saved_inverse));
}
