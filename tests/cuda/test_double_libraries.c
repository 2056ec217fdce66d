/* The double's cuBLAS and cuDNN. Products and pooling are checked against values worked out on paper; the
 * rest against PyTorch's conv2d, BatchNorm2d and GRU in float64, on the inputs that `wave` gives. */
#include "bench.h"

#include <math.h>
#include <stdlib.h>

static float *wave(size_t count, size_t start) {
    float values[64];
    for (size_t i = 0; i < count; i++)
        values[i] = ((float)((i * 7 + start) % 11) - 5) / 8;
    return on_device(values, count);
}

TEST(products_are_by_columns_with_leading_dimensions) {
    /* a = [1 2 3; 4 5 6], and b = [1 0; 2 1; 0 -1]. So a b = [5 -1; 14 -1]. */
    float *a = on_device(VALUES(1, 4, NAN, 2, 5, NAN, 3, 6)), *a_turned = on_device(VALUES(1, 2, 3, 4, 5, 6));
    float *b = on_device(VALUES(1, 2, 0, 0, 1, -1)), *b_turned = on_device(VALUES(1, 0, 2, 1, 0, -1));
    float *c = on_device(NULL, 5), two = 2;
    assert_done(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 3, &one, a, 3, b, 3, &zero, c, 3));
    assert_holds(c, VALUES(5, 14, NAN, -1, -1));
    assert_done(
        cublasSgemm(blas, CUBLAS_OP_T, CUBLAS_OP_T, 2, 2, 3, &two, a_turned, 3, b_turned, 2, &one, c, 3));
    assert_holds(c, VALUES(15, 42, NAN, -3, -3));
    assert_dies("the leading dimension of A is 2, less than its 3 rows",
                cublasSgemm(blas, CUBLAS_OP_T, CUBLAS_OP_N, 2, 2, 3, &one, a, 2, b, 3, &zero, c, 3));
    assert_dies("C needs 24 bytes",
                cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 3, &one, a, 3, b, 3, &zero, c, 4));
    assert_dies("C overlaps",
                cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 3, &one, a, 3, b, 3, &zero, b, 2));
}

TEST(products_of_ragged_sizes_equal_their_definition) {
    static const int sizes[][3] = {{1, 1, 1}, {19, 5, 3}, {5, 35, 2}, {17, 17, 3}};
    for (size_t s = 0; s < sizeof sizes / sizeof *sizes; s++) {
        int m = sizes[s][0], n = sizes[s][1], k = sizes[s][2];
        float a[128], b[128], expected[512] = {0}, *c = on_device(NULL, (size_t)m * (size_t)n);
        for (int i = 0; i < 128; i++) {
            a[i] = (float)(i * i % 13);
            b[i] = (float)(i * 5 % 17 - 8);
        }
        for (int i = 0; i < m * n * k; i++)
            expected[i / k] += a[i / k % m + i % k * m] * b[i % k + i / k / m * k];
        assert_done(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, m, n, k, &one, on_device(a, 128), m,
                                on_device(b, 128), k, &zero, c, m));
        assert_holds(c, expected, (size_t)m * (size_t)n);
    }
}

TEST(tf32_keeps_ten_bits_only_where_it_is_allowed) {
    float fine = 1 + 0x1p-10f + 0x1p-12f, *a = on_device(&fine, 1), *b = on_device(&one, 1),
          *c = on_device(NULL, 1);
    assert_done(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one, a, 1, b, 1, &zero, c, 1));
    assert_holds(c, VALUES(fine));
    assert_done(cublasSetMathMode(blas, CUBLAS_TF32_TENSOR_OP_MATH));
    assert_done(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one, a, 1, b, 1, &zero, c, 1));
    assert_holds(c, VALUES(1 + 0x1p-10f));
}

TEST(a_convolution_and_its_gradients_are_pytorchs) {
    cudnnTensorDescriptor_t in = tensor(CUDNN_TENSOR_NHWC, 2, 2, 3, 2),
                            out = tensor(CUDNN_TENSOR_NHWC, 2, 2, 2, 2);
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t window;
    assert_done(cudnnCreateFilterDescriptor(&filter));
    assert_done(cudnnCreateConvolutionDescriptor(&window));
    assert_done(cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC, 2, 2, 2, 3));
    assert_done(
        cudnnSetConvolution2dDescriptor(window, 1, 1, 2, 1, 1, 1, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    float *x = wave(24, 1), *w = wave(24, 2), *dy = wave(16, 3), whole = 64;
    float *y = on_device(NULL, 16), *dx = on_device(NULL, 24), *dw = on_device(NULL, 24),
          *space = on_device(NULL, 1024);

    assert_done(cudnnConvolutionForward(dnn, &whole, in, x, filter, w, window,
                                        CUDNN_CONVOLUTION_FWD_ALGO_GEMM, space, 4096, &zero, out, y));
    assert_holds(y, VALUES(37, -34, 3, -24, 60, -51, -15, -27, -22, 37, 3, -15, -35, 81, 41, -30));
    for (int twice = 0; twice < 2; twice++) {
        float half = whole / 2, beta = (float)twice;
        assert_done(cudnnConvolutionBackwardData(dnn, &half, filter, w, out, dy, window,
                                                 CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, space, 4096, &beta, in,
                                                 dx));
        assert_done(cudnnConvolutionBackwardFilter(dnn, &half, in, x, out, dy, window,
                                                   CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, space, 4096, &beta,
                                                   filter, dw));
    }
    assert_holds(dx, VALUES(18, 3, -34, 28, 24, -32, 0, 21, 18, 6, 27, -29, -37, -2, 0, -9, 21, -29, -2, 14,
                            18, 12, 28, -22));
    assert_holds(dw, VALUES(-2, -7, -25, 22, 25, -11, 2, -15, 14, 17, -13, 7, -2, 14, 17, -4, 1, -3, 13, 5,
                            -34, 31, 16, -32));

    assert_dies("the workspace has 16 bytes, and needs",
                cudnnConvolutionForward(dnn, &one, in, x, filter, w, window, CUDNN_CONVOLUTION_FWD_ALGO_GEMM,
                                        space, 16, &zero, out, y));
    assert_dies("the output must be 2 x 2 x 2 x 2",
                cudnnConvolutionForward(dnn, &one, in, x, filter, w, window, CUDNN_CONVOLUTION_FWD_ALGO_GEMM,
                                        space, 4096, &zero, in, dx));
    assert_done(
        cudnnSetConvolution2dDescriptor(window, 1, 1, 2, 1, 1, 1, CUDNN_CONVOLUTION, CUDNN_DATA_FLOAT));
    assert_dies("mode == CUDNN_CROSS_CORRELATION",
                cudnnConvolutionForward(dnn, &one, in, x, filter, w, window, CUDNN_CONVOLUTION_FWD_ALGO_GEMM,
                                        space, 4096, &zero, out, y));
    assert_done(cudnnDestroyFilterDescriptor(filter));
    assert_done(cudnnDestroyConvolutionDescriptor(window));
}

TEST(in_pooling_padding_never_wins_and_the_first_of_equals_does) {
    cudnnTensorDescriptor_t in = tensor(CUDNN_TENSOR_NHWC, 1, 1, 3, 3),
                            out = tensor(CUDNN_TENSOR_NHWC, 1, 1, 2, 2);
    cudnnPoolingDescriptor_t window;
    assert_done(cudnnCreatePoolingDescriptor(&window));
    assert_done(cudnnSetPooling2dDescriptor(window, CUDNN_POOLING_MAX_DETERMINISTIC, CUDNN_PROPAGATE_NAN, 3,
                                            3, 1, 1, 2, 2));
    float *x = on_device(VALUES(-5, -2, -4, -2, -3, -6, -7, -8, 1)), *dy = on_device(VALUES(1, 2, 4, 8));
    float *y = on_device(NULL, 4), *dx = on_device(NULL, 9);
    assert_done(cudnnPoolingForward(dnn, window, &one, in, x, &zero, out, y));
    assert_done(cudnnPoolingBackward(dnn, window, &one, out, y, out, dy, in, x, &zero, in, dx));
    assert_holds(y, VALUES(-2, -2, -2, 1));
    assert_holds(dx, VALUES(0, 3, 0, 4, 0, 0, 0, 0, 8));
    assert_dies("x or y has changed",
                cudnnPoolingBackward(dnn, window, &one, out, dy, out, dy, in, x, &zero, in, dx),
                cudaStreamSynchronize(stream));
    assert_done(cudnnDestroyPoolingDescriptor(window));
}

TEST(batch_norm_and_its_running_figures_are_pytorchs) {
    cudnnTensorDescriptor_t all = tensor(CUDNN_TENSOR_NHWC, 2, 2, 3, 1),
                            each = tensor(CUDNN_TENSOR_NCHW, 1, 2, 1, 1);
    float *x = wave(12, 1), *dy = wave(12, 5), *y = on_device(NULL, 12), *dx = on_device(NULL, 12);
    float *scale_and_bias = on_device(VALUES(2, -1, 0.5f, 0)), *running = on_device(VALUES(0, 0, 1, 1));
    float *saved = on_device(NULL, 4), *gradients = on_device(NULL, 4);
    assert_done(cudnnBatchNormalizationForwardTraining(dnn, CUDNN_BATCHNORM_SPATIAL, &one, &zero, all, x, all,
                                                       y, each, scale_and_bias, scale_and_bias + 2, 0.1,
                                                       running, running + 2, 1e-5, saved, saved + 2));
    assert_done(cudnnBatchNormalizationBackward(dnn, CUDNN_BATCHNORM_SPATIAL, &one, &zero, &one, &zero, all,
                                                x, all, dy, all, dx, each, scale_and_bias, gradients,
                                                gradients + 2, 1e-5, saved, saved + 2));
    assert_holds(y, VALUES(-2.035973f, -1.028346f, -0.05129854f, 1.322159f, 1.933376f, 0.4407197f, 3.918051f,
                           -0.4407197f, -1.374415f, -1.322159f, 0.6102597f, 1.028346f));
    assert_holds(running, VALUES(-0.002083333f, -0.00625f, 0.9171354f, 0.9217188f));
    assert_holds(saved, VALUES(-0.02083333f, -0.0625f, 2.646233f, 2.350505f));
    assert_holds(dx, VALUES(-1.304936f, 0.8525665f, 1.614703f, 0.5967665f, -2.742799f, -0.5192878f, 0.176839f,
                            -1.635342f, -0.3317227f, 0.4805484f, 2.587916f, 0.2247484f));
    assert_holds(gradients, VALUES(-1.068141f, -0.6794429f, 0.125f, -0.125f));
}

/* Three inputs, two hidden values, and sequences of three steps and one. */
static struct {
    cudnnRNNDescriptor_t network;
    cudnnRNNDataDescriptor_t in, out;
    cudnnTensorDescriptor_t state;
    size_t weight_bytes, work_bytes, reserve_bytes;
    float *x, *y, *dx, *dy, *w, *dw, *work, *reserve;
} gru;

static void make_gru(void) {
    gru.state = tensor(CUDNN_TENSOR_NCHW, 1, 1, 1, 1);
    assert_done(
        cudnnSetTensorNdDescriptor(gru.state, CUDNN_DATA_FLOAT, 3, (int[]){1, 2, 2}, (int[]){4, 2, 1}));
    assert_done(cudnnCreateRNNDescriptor(&gru.network));
    assert_done(cudnnSetRNNDescriptor_v8(
        gru.network, CUDNN_RNN_ALGO_STANDARD, CUDNN_GRU, CUDNN_RNN_DOUBLE_BIAS, CUDNN_UNIDIRECTIONAL,
        CUDNN_LINEAR_INPUT, CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, CUDNN_FMA_MATH, 3, 2, 2, 1, NULL, 0));
    assert_done(cudnnCreateRNNDataDescriptor(&gru.in));
    assert_done(cudnnCreateRNNDataDescriptor(&gru.out));
    for (int in = 0; in < 2; in++)
        assert_done(cudnnSetRNNDataDescriptor(in ? gru.in : gru.out, CUDNN_DATA_FLOAT,
                                              CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, 3, 2, 2 + in,
                                              (int[]){3, 1}, NULL));
    assert_done(cudnnGetRNNWeightSpaceSize(dnn, gru.network, &gru.weight_bytes));
    assert_done(cudnnGetRNNTempSpaceSizes(dnn, gru.network, CUDNN_FWD_MODE_TRAINING, gru.in, &gru.work_bytes,
                                          &gru.reserve_bytes));
    gru.x = wave(12, 2);
    gru.y = on_device(NULL, 8);
    gru.dx = on_device(NULL, 12);
    gru.dy = wave(8, 3);
    gru.w = wave(42, 1);
    gru.dw = on_device((float[42]){0}, 42);
    gru.work = on_device(NULL, gru.work_bytes / sizeof(float));
    gru.reserve = on_device(NULL, gru.reserve_bytes / sizeof(float));
}

static void gru_forward(cudnnForwardMode_t mode, const void *lengths) {
    assert_done(cudnnRNNForward(dnn, gru.network, mode, lengths, gru.in, gru.x, gru.out, gru.y, gru.state,
                                NULL, NULL, NULL, NULL, NULL, gru.weight_bytes, gru.w, gru.work_bytes,
                                gru.work, gru.reserve_bytes, gru.reserve));
    assert_holds(gru.y, VALUES(0.1281438f, -0.286232f, 0.1582661f, -0.3146297f, 0.269757f, -0.4551782f,
                               0.4963351f, -0.4344456f));
}

static void gru_backward_data(void) {
    assert_done(cudnnRNNBackwardData_v8(dnn, gru.network, NULL, gru.out, gru.y, gru.dy, gru.in, gru.dx,
                                        gru.state, NULL, NULL, NULL, NULL, NULL, NULL, NULL, gru.weight_bytes,
                                        gru.w, gru.work_bytes, gru.work, gru.reserve_bytes, gru.reserve));
    assert_holds(gru.dx,
                 VALUES(0.1125387f, -0.06431909f, 0.1580802f, -0.04287415f, 0.02322333f, -0.09158804f,
                        0.08177091f, -0.03950246f, -0.04720962f, 0.01789897f, -0.005477552f, 0.1179864f));
}

static void gru_backward_weights(void) {
    assert_done(cudnnRNNBackwardWeights_v8(dnn, gru.network, CUDNN_WGRAD_MODE_ADD, NULL, gru.in, gru.x,
                                           gru.state, NULL, gru.out, gru.y, gru.weight_bytes, gru.dw,
                                           gru.work_bytes, gru.work, gru.reserve_bytes, gru.reserve));
    assert_holds(gru.dw,
                 VALUES(-0.009875899f, 0.000985351f, 0.0004452917f, 0.002418611f, -0.008253611f, 0.002266427f,
                        0.04440109f, 0.003980135f, -0.01723509f, -0.03122624f, 0.03712296f, 0.002378677f,
                        -0.1797061f, 0.01736804f, -0.0005049657f, -0.03543588f, 0.1225749f, -0.04153782f,
                        -0.0009192454f, 0.0009904883f, -0.002120295f, 0.003906717f, 0.01369537f, -0.02227951f,
                        0.00201688f, -0.005313915f, -0.001273831f, -0.001883838f, 0.02518015f, -0.04724367f,
                        0.001080119f, -0.02104007f, 0.04243044f, 0.06948856f, 0.03574601f, 0.3282254f,
                        0.001080119f, -0.02104007f, 0.04243044f, 0.06948856f, 0.02928861f, 0.2388476f));
}

TEST(the_gru_is_pytorchs_and_keeps_the_order_of_its_calls) {
    make_gru();
    void *matrix, *bias;
    assert_done(
        cudnnGetRNNWeightParams(dnn, gru.network, 0, gru.weight_bytes, gru.w, 4, NULL, &matrix, NULL, &bias));
    assert_true(gru.weight_bytes == 42 * sizeof(float) && matrix == gru.w + 22 && bias == gru.w + 38);
    gru_forward(CUDNN_FWD_MODE_INFERENCE, NULL);
    assert_dies("the reserve is not as cudnnRNNForward left it", gru_backward_data());
    gru_forward(CUDNN_FWD_MODE_TRAINING, NULL);
    assert_dies("the reserve is not as cudnnRNNBackwardData_v8 left it", gru_backward_weights());
    gru_backward_data();
    gru_backward_weights();
    assert_dies("the lengths on the device are not",
                gru_forward(CUDNN_FWD_MODE_INFERENCE, on_device(NULL, 2)));
    assert_dies("the reserve has", gru.reserve_bytes--, gru_forward(CUDNN_FWD_MODE_TRAINING, NULL));
    assert_done(cudnnDestroyRNNDataDescriptor(gru.in));
    assert_done(cudnnDestroyRNNDataDescriptor(gru.out));
    assert_done(cudnnDestroyRNNDescriptor(gru.network));
}

int main(void) {
    unsetenv("CUDA_VISIBLE_DEVICES");
    const struct CMUnitTest tests[] = {
        BENCH_TEST(products_are_by_columns_with_leading_dimensions),
        BENCH_TEST(products_of_ragged_sizes_equal_their_definition),
        BENCH_TEST(tf32_keeps_ten_bits_only_where_it_is_allowed),
        BENCH_TEST(a_convolution_and_its_gradients_are_pytorchs),
        BENCH_TEST(in_pooling_padding_never_wins_and_the_first_of_equals_does),
        BENCH_TEST(batch_norm_and_its_running_figures_are_pytorchs),
        BENCH_TEST(the_gru_is_pytorchs_and_keeps_the_order_of_its_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
