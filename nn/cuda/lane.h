/* A stream, with the handles and scratch memory that work on it needs. Nothing here returns an error: the
 * first failure is noted, and calls after it do nothing, so that one check at the end of a stage is enough.
 */
#ifndef FL_NN_CUDA_LANE_H
#define FL_NN_CUDA_LANE_H

#include "base/error.h"
#include "nn/cuda/kernels/kernel.h"

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

typedef struct {
    bool failed;
    fl_error error;
} fl_cuda_fault;

void fl_cuda_fail(fl_cuda_fault *fault, const char *format, ...) FL_PRINTF(2, 3);
fl_status fl_cuda_report(const fl_cuda_fault *fault, fl_error *error);

/* `call` is the text of the call, of which the message keeps the function's name. */
void fl_cuda_check(fl_cuda_fault *fault, cudaError_t status, const char *call);
void fl_cudnn_check(fl_cuda_fault *fault, cudnnStatus_t status, const char *call);

#define FL_CUDA(fault, call) ((fault)->failed ? (void)0 : fl_cuda_check(fault, call, #call))
#define FL_CUDNN(fault, call) ((fault)->failed ? (void)0 : fl_cudnn_check(fault, call, #call))

enum { FL_LEAST_SCRATCH = 32 << 20 }; /* in bytes: what cuBLAS asks for */

typedef struct {
    fl_cuda_fault *fault;
    cudaStream_t stream;
    cudaEvent_t mark;
    cublasHandle_t blas;
    cudnnHandle_t dnn;
    void *scratch; /* any call to cuBLAS or cuDNN spoils it */
    size_t scratch_bytes;
} fl_cuda_lane;

/* The scratch past FL_LEAST_SCRATCH, which cuBLAS leaves alone. */
static inline float *fl_cuda_spare_scratch(const fl_cuda_lane *lane) {
    return (float *)lane->scratch + FL_LEAST_SCRATCH / sizeof(float);
}

/* Takes a zeroed lane. Close it after a failure too. */
void fl_cuda_lane_open(fl_cuda_lane *lane, fl_cuda_fault *fault, bool tf32);
void fl_cuda_lane_lend_scratch(fl_cuda_lane *lane); /* once the scratch is there */
void fl_cuda_lane_close(fl_cuda_lane *lane);

/* Makes `lane` wait for all that `other` has been given so far. They may be the same. */
void fl_cuda_follow(fl_cuda_lane *lane, fl_cuda_lane *other);

void fl_cuda_launch(fl_cuda_lane *lane, const fl_kernel *kernel, int64_t blocks, const void *arguments);
void fl_cuda_zero(fl_cuda_lane *lane, void *memory, size_t bytes);

static inline int64_t fl_divide_up(int64_t count, int64_t size) {
    return (count + size - 1) / size;
}

static inline int64_t fl_blocks_for(int64_t threads) {
    return fl_divide_up(threads, FL_THREADS);
}

/* Stored row by row, `pitch` apart. `rows` and `columns` are those after any transposition. */
typedef struct {
    const float *values;
    int64_t rows, columns, pitch;
    bool transposed;
} fl_cuda_matrix;

static inline fl_cuda_matrix fl_cuda_dense(const float *values, int64_t rows, int64_t columns) {
    return (fl_cuda_matrix){values, rows, columns, columns, false};
}

static inline fl_cuda_matrix fl_cuda_transposed(fl_cuda_matrix matrix) {
    return (fl_cuda_matrix){matrix.values, matrix.columns, matrix.rows, matrix.pitch, !matrix.transposed};
}

/* Where a result goes, and whether it is added to what is there. Without `values` it is not wanted. */
typedef struct {
    float *values;
    bool adds;
} fl_cuda_sink;

void fl_cuda_multiply(fl_cuda_lane *lane, fl_cuda_matrix left, fl_cuda_matrix right, fl_cuda_sink product,
                      int64_t pitch);

/* The same for `count` dense matrices of each kind, back to back. */
void fl_cuda_multiply_each(fl_cuda_lane *lane, int count, fl_cuda_matrix left, fl_cuda_matrix right,
                           fl_cuda_sink products);

/* The same for matrices that are parts of others. Each begins so many values after the one before. */
typedef struct {
    int64_t left, right, product;
} fl_cuda_steps;

void fl_cuda_multiply_parts(fl_cuda_lane *lane, int count, fl_cuda_matrix left, fl_cuda_matrix right,
                            fl_cuda_sink products, int64_t pitch, fl_cuda_steps steps);

#endif
