/* cuDNN's max-pooling. Padding never wins, and of equal values the first in reading order takes the gradient.
 */
#include "tests/cuda/double/dnn.h"

#include <math.h>

typedef struct {
    fl_double_tensor x, y, dx, dy;
    int window_h, window_w, pad_h, pad_w, stride_h, stride_w;
    fl_double_factors factors;
} pooling;

static const float *winner(const pooling *pool, int n, int c, int row, int column) {
    const float *best = NULL;
    int top = row * pool->stride_h - pool->pad_h, left = column * pool->stride_w - pool->pad_w;
    for (int h = top < 0 ? 0 : top; h < top + pool->window_h && h < pool->x.h; h++)
        for (int w = left < 0 ? 0 : left; w < left + pool->window_w && w < pool->x.w; w++) {
            const float *value = fl_double_cell(&pool->x, n, c, h, w);
            if (!best || *value > *best || isnan(*value))
                best = value;
        }
    FL_DOUBLE_NEED(best, "a window of nothing but padding is not modelled");
    return best;
}

static void compute(const void *arguments) {
    const pooling *pool = arguments;
    if (pool->dx.at)
        fl_double_scale(&pool->dx, pool->factors.beta);
    for (int n = 0; n < pool->y.n; n++)
        for (int h = 0; h < pool->y.h; h++)
            for (int w = 0; w < pool->y.w; w++)
                for (int c = 0; c < pool->y.c; c++) {
                    const float *best = winner(pool, n, c, h, w);
                    float *y = fl_double_cell(&pool->y, n, c, h, w);
                    if (!pool->dx.at) {
                        fl_double_blend(y, pool->factors.alpha, *best, pool->factors.beta);
                        continue;
                    }
                    /* A GPU finds the winner by comparing x with y. */
                    FL_DOUBLE_NEED(*y == *best || isnan(*best), "x or y has changed since the forward pass");
                    pool->dx.at[best - pool->x.at] +=
                        pool->factors.alpha * *fl_double_cell(&pool->dy, n, c, h, w);
                }
}

static pooling read_pooling(cudnnPoolingDescriptor_t descriptor, cudnnTensorDescriptor_t x_descriptor,
                            const void *x, cudnnTensorDescriptor_t y_descriptor, const void *y) {
    pooling pool = {.x = fl_double_tensor_at("x", x_descriptor, x),
                    .y = fl_double_tensor_at("y", y_descriptor, y)};
    cudnnPoolingMode_t mode;
    cudnnNanPropagation_t nans;
    int n, c, h, w;
    FL_DOUBLE_REAL(cudnnGetPooling2dDescriptor(descriptor, &mode, &nans, &pool.window_h, &pool.window_w,
                                               &pool.pad_h, &pool.pad_w, &pool.stride_h, &pool.stride_w));
    FL_DOUBLE_MODELS(mode == CUDNN_POOLING_MAX_DETERMINISTIC && nans == CUDNN_PROPAGATE_NAN);
    FL_DOUBLE_REAL(cudnnGetPooling2dForwardOutputDim(descriptor, x_descriptor, &n, &c, &h, &w));
    FL_DOUBLE_NEED(pool.y.n == n && pool.y.c == c && pool.y.h == h && pool.y.w == w,
                   "the output must be %d x %d x %d x %d", n, c, h, w);
    fl_double_check_apart("x and y", &pool.x, &pool.y);
    return pool;
}

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t poolingDesc,
                                  const void *alpha, cudnnTensorDescriptor_t xDesc, const void *x,
                                  const void *beta, cudnnTensorDescriptor_t yDesc, void *y) {
    FL_DOUBLE_CALL();
    pooling pool = read_pooling(poolingDesc, xDesc, x, yDesc, y);
    pool.factors = fl_double_read_factors(alpha, beta);
    FL_DOUBLE_QUEUE(fl_double_dnn_stream(handle), compute, pool);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnPoolingBackward(cudnnHandle_t handle, cudnnPoolingDescriptor_t poolingDesc,
                                   const void *alpha, cudnnTensorDescriptor_t yDesc, const void *y,
                                   cudnnTensorDescriptor_t dyDesc, const void *dy,
                                   cudnnTensorDescriptor_t xDesc, const void *x, const void *beta,
                                   cudnnTensorDescriptor_t dxDesc, void *dx) {
    FL_DOUBLE_CALL();
    pooling pool = read_pooling(poolingDesc, xDesc, x, yDesc, y);
    pool.factors = fl_double_read_factors(alpha, beta);
    pool.dx = fl_double_tensor_at("dx", dxDesc, dx);
    pool.dy = fl_double_tensor_at("dy", dyDesc, dy);
    fl_double_check_alike("x and dx", &pool.x, &pool.dx);
    fl_double_check_alike("y and dy", &pool.y, &pool.dy);
    fl_double_check_apart("dx and dy", &pool.dx, &pool.dy);
    fl_double_check_apart("dx and x", &pool.dx, &pool.x);
    FL_DOUBLE_QUEUE(fl_double_dnn_stream(handle), compute, pool);
    return CUDNN_STATUS_SUCCESS;
}
