/* cuDNN's spatial batch normalisation, when training. It normalises with the biased variance, saves the
 * inverse of the standard deviation, and moves the running variance towards the unbiased one. */
#include "tests/cuda/double/dnn.h"

#include <math.h>

/* Backward, y is dy, and `bias` receives its gradient. */
typedef struct {
    fl_double_tensor x, y, dx;
    float *scale, *bias, *scale_gradient, *running_mean, *running_variance, *saved_mean, *saved_inverse;
    double momentum, epsilon;
    fl_double_factors factors, parameter_factors;
} normalisation;

static int64_t values_in_a_channel(const fl_double_tensor *x) {
    return (int64_t)x->n * x->h * x->w;
}

static float *value(const fl_double_tensor *tensor, int c, int64_t i) {
    int area = tensor->h * tensor->w;
    return fl_double_cell(tensor, (int)i / area, c, 0, (int)i % area);
}

static void forward(const void *arguments) {
    const normalisation *norm = arguments;
    int64_t count = values_in_a_channel(&norm->x);
    for (int c = 0; c < norm->x.c; c++) {
        double mean = 0, squares = 0;
        for (int64_t i = 0; i < count; i++)
            mean += *value(&norm->x, c, i);
        mean /= (double)count;
        for (int64_t i = 0; i < count; i++) {
            double deviation = *value(&norm->x, c, i) - mean;
            squares += deviation * deviation;
        }
        double inverse = 1 / sqrt(squares / (double)count + norm->epsilon);
        for (int64_t i = 0; i < count; i++)
            fl_double_blend(
                value(&norm->y, c, i), norm->factors.alpha,
                (float)((*value(&norm->x, c, i) - mean) * inverse * norm->scale[c] + norm->bias[c]),
                norm->factors.beta);
        norm->saved_mean[c] = (float)mean;
        norm->saved_inverse[c] = (float)inverse;
        if (!norm->running_mean)
            continue;
        norm->running_mean[c] += (float)(norm->momentum * (mean - norm->running_mean[c]));
        norm->running_variance[c] +=
            (float)(norm->momentum * (squares / (double)(count - 1) - norm->running_variance[c]));
    }
}

static void backward(const void *arguments) {
    const normalisation *norm = arguments;
    int64_t count = values_in_a_channel(&norm->x);
    for (int c = 0; c < norm->x.c; c++) {
        double mean = norm->saved_mean[c], inverse = norm->saved_inverse[c], sum = 0, moment = 0;
        for (int64_t i = 0; i < count; i++) {
            sum += *value(&norm->y, c, i);
            moment += *value(&norm->y, c, i) * (*value(&norm->x, c, i) - mean) * inverse;
        }
        for (int64_t i = 0; i < count; i++) {
            double normal = (*value(&norm->x, c, i) - mean) * inverse;
            double gradient = *value(&norm->y, c, i) - (sum + normal * moment) / (double)count;
            fl_double_blend(value(&norm->dx, c, i), norm->factors.alpha,
                            (float)(gradient * inverse * norm->scale[c]), norm->factors.beta);
        }
        fl_double_factors factors = norm->parameter_factors;
        fl_double_blend(&norm->scale_gradient[c], factors.alpha, (float)moment, factors.beta);
        fl_double_blend(&norm->bias[c], factors.alpha, (float)sum, factors.beta);
    }
}

static float *by_channel(const char *name, const normalisation *norm, const void *at) {
    fl_double_check_floats(name, at, norm->x.c);
    return (float *)at;
}

static void check(normalisation *norm, cudnnBatchNormMode_t mode, cudnnTensorDescriptor_t channels,
                  const void *scale, const void *saved_mean, const void *saved_inverse) {
    fl_double_tensor shape = fl_double_shape(channels);
    FL_DOUBLE_MODELS(mode == CUDNN_BATCHNORM_SPATIAL);
    FL_DOUBLE_NEED(norm->x.h == 1 || norm->x.h_stride == norm->x.w * norm->x.w_stride,
                   "gaps between rows are not modelled");
    FL_DOUBLE_NEED(shape.n == 1 && shape.c == norm->x.c && shape.h == 1 && shape.w == 1,
                   "the scale must be 1 x %d x 1 x 1", norm->x.c);
    FL_DOUBLE_NEED(norm->epsilon >= CUDNN_BN_MIN_EPSILON, "epsilon is too small");
    fl_double_check_alike("the input and the output", &norm->x, &norm->y);
    fl_double_check_apart("the input and the output", &norm->x, &norm->y);
    norm->scale = by_channel("the scale", norm, scale);
    norm->saved_mean = by_channel("the saved mean", norm, saved_mean);
    norm->saved_inverse = by_channel("the saved inverse", norm, saved_inverse);
}

cudnnStatus_t cudnnBatchNormalizationForwardTraining(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void *alpha, const void *beta,
    cudnnTensorDescriptor_t xDesc, const void *x, cudnnTensorDescriptor_t yDesc, void *y,
    cudnnTensorDescriptor_t bnScaleBiasMeanVarDesc, const void *bnScale, const void *bnBias,
    double exponentialAverageFactor, void *resultRunningMean, void *resultRunningVariance, double epsilon,
    void *resultSaveMean, void *resultSaveInvVariance) {
    FL_DOUBLE_CALL();
    normalisation norm = {.x = fl_double_tensor_at("x", xDesc, x),
                          .y = fl_double_tensor_at("y", yDesc, y),
                          .momentum = exponentialAverageFactor,
                          .epsilon = epsilon,
                          .factors = fl_double_read_factors(alpha, beta)};
    check(&norm, mode, bnScaleBiasMeanVarDesc, bnScale, resultSaveMean, resultSaveInvVariance);
    norm.bias = by_channel("the bias", &norm, bnBias);
    if (resultRunningMean || resultRunningVariance) {
        FL_DOUBLE_NEED(values_in_a_channel(&norm.x) > 1, "the running variance of one value is not modelled");
        norm.running_mean = by_channel("the running mean", &norm, resultRunningMean);
        norm.running_variance = by_channel("the running variance", &norm, resultRunningVariance);
    }
    FL_DOUBLE_QUEUE(fl_double_dnn_stream(handle), forward, norm);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBatchNormalizationBackward(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void *alphaDataDiff, const void *betaDataDiff,
    const void *alphaParamDiff, const void *betaParamDiff, cudnnTensorDescriptor_t xDesc, const void *x,
    cudnnTensorDescriptor_t dyDesc, const void *dy, cudnnTensorDescriptor_t dxDesc, void *dx,
    cudnnTensorDescriptor_t dBnScaleBiasDesc, const void *bnScale, void *dBnScaleResult, void *dBnBiasResult,
    double epsilon, const void *savedMean, const void *savedInvVariance) {
    FL_DOUBLE_CALL();
    normalisation norm = {.x = fl_double_tensor_at("x", xDesc, x),
                          .y = fl_double_tensor_at("dy", dyDesc, dy),
                          .dx = fl_double_tensor_at("dx", dxDesc, dx),
                          .epsilon = epsilon,
                          .factors = fl_double_read_factors(alphaDataDiff, betaDataDiff),
                          .parameter_factors = fl_double_read_factors(alphaParamDiff, betaParamDiff)};
    check(&norm, mode, dBnScaleBiasDesc, bnScale, savedMean, savedInvVariance);
    fl_double_check_alike("x and dx", &norm.x, &norm.dx);
    fl_double_check_apart("x and dx", &norm.x, &norm.dx);
    fl_double_check_apart("dy and dx", &norm.y, &norm.dx);
    norm.scale_gradient = by_channel("the scale's gradient", &norm, dBnScaleResult);
    norm.bias = by_channel("the bias's gradient", &norm, dBnBiasResult);
    FL_DOUBLE_QUEUE(fl_double_dnn_stream(handle), backward, norm);
    return CUDNN_STATUS_SUCCESS;
}
