/* What the double's cuDNN calls share. Descriptors are the real library's, and are read through its own
 * calls. */
#ifndef FL_TESTS_CUDA_DOUBLE_DNN_H
#define FL_TESTS_CUDA_DOUBLE_DNN_H

#include "tests/cuda/double/device.h"
#include "tests/cuda/double/product.h"

#include <cudnn.h>

#define FL_DOUBLE_REAL(call) FL_DOUBLE_NEED((call) == CUDNN_STATUS_SUCCESS, "cuDNN itself refuses %s", #call)

/* Checks a handle, and gives its stream. */
cudaStream_t fl_double_dnn_stream(cudnnHandle_t handle);

typedef struct {
    float *at;
    int n, c, h, w;
    int n_stride, c_stride, h_stride, w_stride;
} fl_double_tensor;

/* Of floats, in four dimensions. The first has no address; the second checks it. */
fl_double_tensor fl_double_shape(cudnnTensorDescriptor_t descriptor);
fl_double_tensor fl_double_tensor_at(const char *name, cudnnTensorDescriptor_t descriptor, const void *at);

void fl_double_check_alike(const char *names, const fl_double_tensor *a, const fl_double_tensor *b);
void fl_double_check_apart(const char *names, const fl_double_tensor *a, const fl_double_tensor *b);

static inline float *fl_double_cell(const fl_double_tensor *tensor, int64_t n, int64_t c, int64_t h,
                                    int64_t w) {
    return tensor->at + n * tensor->n_stride + c * tensor->c_stride + h * tensor->h_stride +
           w * tensor->w_stride;
}

/* Multiplies every value by beta, without reading it if that is 0. */
void fl_double_scale(const fl_double_tensor *tensor, float beta);

typedef struct {
    float alpha, beta;
} fl_double_factors;

fl_double_factors fl_double_read_factors(const void *alpha, const void *beta);

/* Whether a math type lets cuDNN round floats to TF32, as all but CUDNN_FMA_MATH do. */
bool fl_double_allows_tf32(cudnnMathType_t type);

#endif
