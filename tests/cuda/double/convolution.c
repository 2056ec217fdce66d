/* cuDNN's cross-correlation and its gradients, as products with a matrix of patches: a row for each place of
 * the output, holding what the filter sees there, in the filter's own order. */
#include "tests/cuda/double/convolution.h"

#include <stdlib.h>

static fl_double_tensor read_filter(cudnnFilterDescriptor_t descriptor) {
    fl_double_tensor filter = {0};
    cudnnDataType_t type;
    cudnnTensorFormat_t format;
    FL_DOUBLE_REAL(
        cudnnGetFilter4dDescriptor(descriptor, &type, &format, &filter.n, &filter.c, &filter.h, &filter.w));
    FL_DOUBLE_MODELS(type == CUDNN_DATA_FLOAT &&
                     (format == CUDNN_TENSOR_NCHW || format == CUDNN_TENSOR_NHWC));
    filter.n_stride = filter.c * filter.h * filter.w;
    filter.c_stride = format == CUDNN_TENSOR_NHWC ? 1 : filter.h * filter.w;
    filter.w_stride = format == CUDNN_TENSOR_NHWC ? filter.c : 1;
    filter.h_stride = filter.w * filter.w_stride;
    return filter;
}

fl_double_convolution fl_double_read_convolution(cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t filter,
                                                 cudnnConvolutionDescriptor_t descriptor,
                                                 cudnnTensorDescriptor_t y) {
    fl_double_convolution read = {
        .x = fl_double_shape(x), .filter = read_filter(filter), .y = fl_double_shape(y)};
    int dilation_h, dilation_w, groups, n, c, h, w;
    cudnnConvolutionMode_t mode;
    cudnnDataType_t type;
    FL_DOUBLE_REAL(cudnnGetConvolution2dDescriptor(descriptor, &read.pad_h, &read.pad_w, &read.stride_h,
                                                   &read.stride_w, &dilation_h, &dilation_w, &mode, &type));
    FL_DOUBLE_REAL(cudnnGetConvolutionGroupCount(descriptor, &groups));
    FL_DOUBLE_REAL(cudnnGetConvolutionMathType(descriptor, &read.math));
    FL_DOUBLE_MODELS(mode == CUDNN_CROSS_CORRELATION && type == CUDNN_DATA_FLOAT);
    FL_DOUBLE_MODELS(dilation_h == 1 && dilation_w == 1 && groups == 1);
    FL_DOUBLE_REAL(cudnnGetConvolution2dForwardOutputDim(descriptor, x, filter, &n, &c, &h, &w));
    FL_DOUBLE_NEED(read.y.n == n && read.y.c == c && read.y.h == h && read.y.w == w,
                   "the output must be %d x %d x %d x %d", n, c, h, w);
    FL_DOUBLE_NEED(h == 1 || read.y.h_stride == w * read.y.w_stride,
                   "gaps between the output's rows are not modelled");
    return read;
}

typedef struct {
    fl_double_convolution convolution;
    fl_double_direction direction;
    fl_double_factors factors;
    void *workspace;
    size_t workspace_bytes;
} request;

/* Reads image n's patches, or with `back` adds them to it. Patches must begin as zeros, which padding leaves.
 */
static void move_patches(const fl_double_convolution *convolution, int n, float *patches, bool back) {
    const fl_double_tensor *x = &convolution->x, *y = &convolution->y;
    fl_double_tensor patch = convolution->filter;
    patch.at = patches;
    for (int place = 0; place < y->h * y->w; place++)
        for (int r = 0; r < patch.h; r++)
            for (int s = 0; s < patch.w; s++) {
                int h = place / y->w * convolution->stride_h - convolution->pad_h + r;
                int w = place % y->w * convolution->stride_w - convolution->pad_w + s;
                if (h < 0 || h >= x->h || w < 0 || w >= x->w)
                    continue;
                float *pixel = fl_double_cell(x, n, 0, h, w), *tap = fl_double_cell(&patch, place, 0, r, s);
                for (int64_t c = 0; c < patch.c && back; c++)
                    pixel[c * x->c_stride] += tap[c * patch.c_stride];
                for (int64_t c = 0; c < patch.c && !back; c++)
                    tap[c * patch.c_stride] = pixel[c * x->c_stride];
            }
}

static void compute(const void *arguments) {
    const request *call = arguments;
    const fl_double_convolution *convolution = &call->convolution;
    const fl_double_tensor *y = &convolution->y;
    float alpha = call->factors.alpha, beta = call->factors.beta;
    bool tf32 = fl_double_allows_tf32(convolution->math);
    int64_t places = y->h * y->w, taps = convolution->filter.n_stride;
    fl_double_matrix filter = fl_double_by_rows(convolution->filter.at, y->c, taps);
    fl_double_matrix patches =
        fl_double_by_rows(fl_double_host_memory((size_t)(places * taps) * sizeof(float)), places, taps);
    fl_double_spoil(call->workspace, call->workspace_bytes);
    if (call->direction == FL_DOUBLE_BACKWARD_DATA)
        fl_double_scale(&convolution->x, beta);
    for (int n = 0; n < y->n; n++) {
        fl_double_matrix image = {fl_double_cell(y, n, 0, 0, 0), places, y->c, y->w_stride, y->c_stride};
        if (call->direction == FL_DOUBLE_BACKWARD_DATA)
            fl_double_multiply(alpha, image, filter, 0, patches, tf32);
        move_patches(convolution, n, patches.at, call->direction == FL_DOUBLE_BACKWARD_DATA);
        if (call->direction == FL_DOUBLE_FORWARD)
            fl_double_multiply(alpha, patches, fl_double_transposed(filter), beta, image, tf32);
        if (call->direction == FL_DOUBLE_BACKWARD_FILTER)
            fl_double_multiply(alpha, fl_double_transposed(image), patches, n ? 1 : beta, filter, tf32);
    }
    free(patches.at);
}

typedef struct {
    cudnnTensorDescriptor_t x_descriptor;
    const void *x;
    cudnnFilterDescriptor_t filter_descriptor;
    const void *filter;
    cudnnTensorDescriptor_t y_descriptor;
    const void *y;
    cudnnConvolutionDescriptor_t descriptor;
} operands;

static cudnnStatus_t queue(cudnnHandle_t handle, fl_double_direction direction, operands given,
                           fl_double_factors factors, int algorithm, void *workspace, size_t bytes) {
    cudaStream_t stream = fl_double_dnn_stream(handle);
    fl_double_convolution read = fl_double_read_convolution(given.x_descriptor, given.filter_descriptor,
                                                            given.descriptor, given.y_descriptor);
    read.x = fl_double_tensor_at("the input", given.x_descriptor, given.x);
    read.y = fl_double_tensor_at("the output", given.y_descriptor, given.y);
    fl_double_check_floats("the filter", given.filter, (int64_t)read.filter.n * read.filter.n_stride);
    read.filter.at = (float *)given.filter;
    fl_double_check_apart("the input and the output", &read.x, &read.y);
    if (fl_double_algorithm_refuses(direction, algorithm))
        return CUDNN_STATUS_NOT_SUPPORTED;
    request call = {read, direction, factors, workspace,
                    fl_double_use_algorithm(&read, direction, algorithm, workspace, bytes)};
    if (fl_double_work_fails(stream))
        return CUDNN_STATUS_EXECUTION_FAILED;
    fl_double_counted.rounded_calls += fl_double_allows_tf32(read.math);
    FL_DOUBLE_QUEUE(stream, compute, call);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha, cudnnTensorDescriptor_t xDesc,
                                      const void *x, cudnnFilterDescriptor_t wDesc, const void *w,
                                      cudnnConvolutionDescriptor_t convDesc, cudnnConvolutionFwdAlgo_t algo,
                                      void *workSpace, size_t workSpaceSizeInBytes, const void *beta,
                                      cudnnTensorDescriptor_t yDesc, void *y) {
    FL_DOUBLE_CALL();
    return queue(handle, FL_DOUBLE_FORWARD, (operands){xDesc, x, wDesc, w, yDesc, y, convDesc},
                 fl_double_read_factors(alpha, beta), (int)algo, workSpace, workSpaceSizeInBytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void *alpha,
                                           cudnnFilterDescriptor_t wDesc, const void *w,
                                           cudnnTensorDescriptor_t dyDesc, const void *dy,
                                           cudnnConvolutionDescriptor_t convDesc,
                                           cudnnConvolutionBwdDataAlgo_t algo, void *workSpace,
                                           size_t workSpaceSizeInBytes, const void *beta,
                                           cudnnTensorDescriptor_t dxDesc, void *dx) {
    FL_DOUBLE_CALL();
    return queue(handle, FL_DOUBLE_BACKWARD_DATA, (operands){dxDesc, dx, wDesc, w, dyDesc, dy, convDesc},
                 fl_double_read_factors(alpha, beta), (int)algo, workSpace, workSpaceSizeInBytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha,
                                             cudnnTensorDescriptor_t xDesc, const void *x,
                                             cudnnTensorDescriptor_t dyDesc, const void *dy,
                                             cudnnConvolutionDescriptor_t convDesc,
                                             cudnnConvolutionBwdFilterAlgo_t algo, void *workSpace,
                                             size_t workSpaceSizeInBytes, const void *beta,
                                             cudnnFilterDescriptor_t dwDesc, void *dw) {
    FL_DOUBLE_CALL();
    return queue(handle, FL_DOUBLE_BACKWARD_FILTER, (operands){xDesc, x, dwDesc, dw, dyDesc, dy, convDesc},
                 fl_double_read_factors(alpha, beta), (int)algo, workSpace, workSpaceSizeInBytes);
}
