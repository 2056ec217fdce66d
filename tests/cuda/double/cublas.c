/* cuBLAS, whose matrices are stored by columns. */
#include "tests/cuda/double/device.h"
#include "tests/cuda/double/product.h"

#include <cublas_v2.h>
#include <stdlib.h>

struct cublasContext {
    int device;
    cudaStream_t stream;
    bool tf32;
    void *workspace;
    size_t workspace_bytes;
};

static void check_handle(cublasHandle_t handle) {
    FL_DOUBLE_NEED(handle && handle->device == fl_double_device(),
                   "the handle is not one of this thread's device");
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    FL_DOUBLE_CALL();
    if (!fl_double_has_device())
        return CUBLAS_STATUS_NOT_INITIALIZED;
    fl_double_check_no_capture();
    *handle = fl_double_host_memory(sizeof **handle);
    (*handle)->device = fl_double_device();
    fl_double_counted.live_objects++;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    FL_DOUBLE_CALL();
    check_handle(handle);
    fl_double_finish_device();
    free(handle);
    fl_double_counted.live_objects--;
    return CUBLAS_STATUS_SUCCESS;
}

/* As documented, this also forgets the workspace. */
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
    FL_DOUBLE_CALL();
    check_handle(handle);
    handle->stream = streamId;
    handle->workspace_bytes = 0;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t workspaceSizeInBytes) {
    FL_DOUBLE_CALL();
    check_handle(handle);
    fl_double_check_range("the workspace", workspace, workspaceSizeInBytes);
    FL_DOUBLE_NEED((uintptr_t)workspace % 256 == 0, "the workspace is not aligned to 256 bytes");
    handle->workspace = workspace;
    handle->workspace_bytes = workspaceSizeInBytes;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    FL_DOUBLE_CALL();
    check_handle(handle);
    FL_DOUBLE_MODELS(mode == CUBLAS_DEFAULT_MATH || mode == CUBLAS_PEDANTIC_MATH ||
                     mode == CUBLAS_TF32_TENSOR_OP_MATH);
    handle->tf32 = mode == CUBLAS_TF32_TENSOR_OP_MATH;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusString(cublasStatus_t status) {
    return status == CUBLAS_STATUS_SUCCESS ? "CUBLAS_STATUS_SUCCESS" : "CUBLAS_STATUS_NOT_INITIALIZED";
}

typedef struct {
    float alpha, beta;
    fl_double_matrix a, b, c;
    struct cublasContext context;
} product;

static void multiply(const void *arguments) {
    const product *call = arguments;
    size_t spoilt = call->context.workspace_bytes < 4096 ? call->context.workspace_bytes : 4096;
    fl_double_spoil(call->context.workspace, spoilt);
    fl_double_multiply(call->alpha, call->a, call->b, call->beta, call->c, call->context.tf32);
}

static int64_t span(fl_double_matrix matrix) {
    return (matrix.rows - 1) * matrix.down + (matrix.columns - 1) * matrix.across + 1;
}

/* The matrix that is `rows` x `columns` after the operation. */
static fl_double_matrix operand(const char *name, const float *at, cublasOperation_t operation, int rows,
                                int columns, int leading) {
    FL_DOUBLE_MODELS(operation == CUBLAS_OP_N || operation == CUBLAS_OP_T);
    bool turned = operation == CUBLAS_OP_T;
    fl_double_matrix stored = {(float *)at, turned ? columns : rows, turned ? rows : columns, 1, leading};
    FL_DOUBLE_NEED(leading >= stored.rows, "the leading dimension of %s is %d, less than its %d rows", name,
                   leading, (int)stored.rows);
    fl_double_check_floats(name, at, span(stored));
    return turned ? fl_double_transposed(stored) : stored;
}

static bool overlap(fl_double_matrix a, fl_double_matrix b) {
    return (uintptr_t)a.at < (uintptr_t)(b.at + span(b)) && (uintptr_t)b.at < (uintptr_t)(a.at + span(a));
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m,
                           int n, int k, const float *alpha, const float *A, int lda, const float *B, int ldb,
                           const float *beta, float *C, int ldc) {
    FL_DOUBLE_CALL();
    check_handle(handle);
    FL_DOUBLE_MODELS(m > 0 && n > 0 && k > 0);
    fl_double_check_host_range("alpha", alpha, sizeof *alpha);
    fl_double_check_host_range("beta", beta, sizeof *beta);
    product call = {.alpha = *alpha, .beta = *beta, .context = *handle};
    call.a = operand("A", A, transa, m, k, lda);
    call.b = operand("B", B, transb, k, n, ldb);
    call.c = operand("C", C, CUBLAS_OP_N, m, n, ldc);
    FL_DOUBLE_NEED(!overlap(call.a, call.c) && !overlap(call.b, call.c), "C overlaps an operand");
    if (fl_double_work_fails(handle->stream))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    fl_double_counted.rounded_calls += handle->tf32;
    FL_DOUBLE_QUEUE(handle->stream, multiply, call);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t transa,
                                         cublasOperation_t transb, int m, int n, int k, const float *alpha,
                                         const float *A, int lda, long long strideA, const float *B, int ldb,
                                         long long strideB, const float *beta, float *C, int ldc,
                                         long long strideC, int batchCount) {
    cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
    for (int i = 0; i < batchCount && status == CUBLAS_STATUS_SUCCESS; i++)
        status = cublasSgemm(handle, transa, transb, m, n, k, alpha, A + i * strideA, lda, B + i * strideB,
                             ldb, beta, C + i * strideC, ldc);
    return status;
}
