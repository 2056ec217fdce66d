#include "tests/cuda/double/dnn.h"

#include <stdlib.h>

struct cudnnContext {
    int device;
    cudaStream_t stream;
};

cudaStream_t fl_double_dnn_stream(cudnnHandle_t handle) {
    FL_DOUBLE_NEED(handle && handle->device == fl_double_device(),
                   "the handle is not one of this thread's device");
    return handle->stream;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    FL_DOUBLE_CALL();
    if (!fl_double_has_device())
        return CUDNN_STATUS_NOT_INITIALIZED;
    fl_double_check_no_capture();
    *handle = fl_double_host_memory(sizeof **handle);
    (*handle)->device = fl_double_device();
    fl_double_counted.live_objects++;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    FL_DOUBLE_CALL();
    fl_double_dnn_stream(handle);
    fl_double_finish_device();
    free(handle);
    fl_double_counted.live_objects--;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
    FL_DOUBLE_CALL();
    fl_double_dnn_stream(handle);
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}

fl_double_tensor fl_double_shape(cudnnTensorDescriptor_t descriptor) {
    fl_double_tensor tensor = {0};
    cudnnDataType_t type;
    FL_DOUBLE_REAL(cudnnGetTensor4dDescriptor(descriptor, &type, &tensor.n, &tensor.c, &tensor.h, &tensor.w,
                                              &tensor.n_stride, &tensor.c_stride, &tensor.h_stride,
                                              &tensor.w_stride));
    FL_DOUBLE_MODELS(type == CUDNN_DATA_FLOAT);
    FL_DOUBLE_NEED(tensor.n > 0 && tensor.c > 0 && tensor.h > 0 && tensor.w > 0,
                   "a tensor descriptor is not set");
    return tensor;
}

static int64_t span(const fl_double_tensor *t) {
    return 1 + (int64_t)(t->n - 1) * t->n_stride + (int64_t)(t->c - 1) * t->c_stride +
           (int64_t)(t->h - 1) * t->h_stride + (int64_t)(t->w - 1) * t->w_stride;
}

fl_double_tensor fl_double_tensor_at(const char *name, cudnnTensorDescriptor_t descriptor, const void *at) {
    fl_double_tensor tensor = fl_double_shape(descriptor);
    fl_double_check_floats(name, at, span(&tensor));
    tensor.at = (float *)at;
    return tensor;
}

void fl_double_check_alike(const char *names, const fl_double_tensor *a, const fl_double_tensor *b) {
    FL_DOUBLE_NEED(a->n == b->n && a->c == b->c && a->h == b->h && a->w == b->w &&
                       a->n_stride == b->n_stride && a->c_stride == b->c_stride &&
                       a->h_stride == b->h_stride && a->w_stride == b->w_stride,
                   "%s differ in shape or strides", names);
}

void fl_double_check_apart(const char *names, const fl_double_tensor *a, const fl_double_tensor *b) {
    FL_DOUBLE_NEED((uintptr_t)(a->at + span(a)) <= (uintptr_t)b->at ||
                       (uintptr_t)(b->at + span(b)) <= (uintptr_t)a->at,
                   "%s overlap", names);
}

void fl_double_scale(const fl_double_tensor *tensor, float beta) {
    for (int n = 0; n < tensor->n; n++)
        for (int h = 0; h < tensor->h; h++)
            for (int w = 0; w < tensor->w; w++)
                for (int c = 0; c < tensor->c; c++)
                    fl_double_blend(fl_double_cell(tensor, n, c, h, w), 0, 0, beta);
}

fl_double_factors fl_double_read_factors(const void *alpha, const void *beta) {
    fl_double_check_host_range("alpha", alpha, sizeof(float));
    fl_double_check_host_range("beta", beta, sizeof(float));
    return (fl_double_factors){*(const float *)alpha, *(const float *)beta};
}

bool fl_double_allows_tf32(cudnnMathType_t type) {
    return type != CUDNN_FMA_MATH;
}
