#include "nn/cuda/lane.h"

#include "base/text.h"

#include <string.h>

#define FL_CUBLAS(fault, call) ((fault)->failed ? (void)0 : check_cublas(fault, call, #call))

void fl_cuda_fail(fl_cuda_fault *fault, const char *format, ...) {
    if (fault->failed)
        return;
    va_list arguments;
    va_start(arguments, format);
    fl_vformat(fault->error.message, sizeof fault->error.message, format, arguments);
    va_end(arguments);
    fault->failed = true;
}

fl_status fl_cuda_report(const fl_cuda_fault *fault, fl_error *error) {
    return fault->failed ? FL_FAIL(error, "%s", fault->error.message) : FL_OK;
}

static void fail_in(fl_cuda_fault *fault, const char *call, const char *reason) {
    fl_cuda_fail(fault, "%.*s: %s", (int)strcspn(call, "("), call, reason);
}

void fl_cuda_check(fl_cuda_fault *fault, cudaError_t status, const char *call) {
    if (status == cudaSuccess)
        return;
    fail_in(fault, call, cudaGetErrorString(status));
    cudaGetLastError(); /* or the thread's next engine would inherit it */
}

void fl_cudnn_check(fl_cuda_fault *fault, cudnnStatus_t status, const char *call) {
    if (status != CUDNN_STATUS_SUCCESS)
        fail_in(fault, call, cudnnGetErrorString(status));
}

static void check_cublas(fl_cuda_fault *fault, cublasStatus_t status, const char *call) {
    if (status != CUBLAS_STATUS_SUCCESS)
        fail_in(fault, call, cublasGetStatusString(status));
}

void fl_cuda_lane_open(fl_cuda_lane *lane, fl_cuda_fault *fault, bool tf32) {
    lane->fault = fault;
    FL_CUDA(fault, cudaStreamCreateWithFlags(&lane->stream, cudaStreamNonBlocking));
    FL_CUDA(fault, cudaEventCreateWithFlags(&lane->mark, cudaEventDisableTiming));
    FL_CUBLAS(fault, cublasCreate(&lane->blas));
    FL_CUBLAS(fault, cublasSetStream(lane->blas, lane->stream));
    FL_CUBLAS(fault, cublasSetMathMode(lane->blas, tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH));
    FL_CUDNN(fault, cudnnCreate(&lane->dnn));
    FL_CUDNN(fault, cudnnSetStream(lane->dnn, lane->stream));
}

void fl_cuda_lane_lend_scratch(fl_cuda_lane *lane) {
    FL_CUBLAS(lane->fault, cublasSetWorkspace(lane->blas, lane->scratch, FL_LEAST_SCRATCH));
}

void fl_cuda_lane_close(fl_cuda_lane *lane) {
    if (lane->stream)
        cudaStreamSynchronize(lane->stream);
    if (lane->dnn)
        cudnnDestroy(lane->dnn);
    if (lane->blas)
        cublasDestroy(lane->blas);
    if (lane->mark)
        cudaEventDestroy(lane->mark);
    if (lane->stream)
        cudaStreamDestroy(lane->stream);
}

void fl_cuda_follow(fl_cuda_lane *lane, fl_cuda_lane *other) {
    if (lane == other)
        return;
    FL_CUDA(lane->fault, cudaEventRecord(other->mark, other->stream));
    FL_CUDA(lane->fault, cudaStreamWaitEvent(lane->stream, other->mark, 0));
}

void fl_cuda_launch(fl_cuda_lane *lane, const fl_kernel *kernel, int64_t blocks, const void *arguments) {
    if (lane->fault->failed || blocks == 0)
        return;
    void *list[] = {(void *)arguments};
    const dim3 grid = {(unsigned)blocks, 1, 1}, threads = {FL_THREADS, 1, 1};
    fl_cuda_check(lane->fault, cudaLaunchKernel(kernel->entry, grid, threads, list, 0, lane->stream),
                  kernel->name);
}

void fl_cuda_zero(fl_cuda_lane *lane, void *memory, size_t bytes) {
    if (bytes > 0)
        FL_CUDA(lane->fault, cudaMemsetAsync(memory, 0, bytes, lane->stream));
}

static cublasOperation_t operation_of(fl_cuda_matrix matrix) {
    return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/* cuBLAS stores column by column, so it sees each matrix transposed, and is given them in reverse. */
void fl_cuda_multiply(fl_cuda_lane *lane, fl_cuda_matrix left, fl_cuda_matrix right, fl_cuda_sink product,
                      int64_t pitch) {
    const float one = 1, kept = product.adds ? 1 : 0;
    if (product.values)
        FL_CUBLAS(lane->fault,
                  cublasSgemm(lane->blas, operation_of(right), operation_of(left), (int)right.columns,
                              (int)left.rows, (int)left.columns, &one, right.values, (int)right.pitch,
                              left.values, (int)left.pitch, &kept, product.values, (int)pitch));
}

void fl_cuda_multiply_parts(fl_cuda_lane *lane, int count, fl_cuda_matrix left, fl_cuda_matrix right,
                            fl_cuda_sink products, int64_t pitch, fl_cuda_steps steps) {
    const float one = 1, kept = products.adds ? 1 : 0;
    if (count == 1)
        fl_cuda_multiply(lane, left, right, products, pitch);
    else
        FL_CUBLAS(lane->fault,
                  cublasSgemmStridedBatched(
                      lane->blas, operation_of(right), operation_of(left), (int)right.columns, (int)left.rows,
                      (int)left.columns, &one, right.values, (int)right.pitch, steps.right, left.values,
                      (int)left.pitch, steps.left, &kept, products.values, (int)pitch, steps.product, count));
}

void fl_cuda_multiply_each(fl_cuda_lane *lane, int count, fl_cuda_matrix left, fl_cuda_matrix right,
                           fl_cuda_sink products) {
    const fl_cuda_steps steps = {left.rows * left.columns, right.rows * right.columns,
                                 left.rows * right.columns};
    fl_cuda_multiply_parts(lane, count, left, right, products, right.columns, steps);
}
