/* What the tests of the double share. */
#ifndef FL_TESTS_CUDA_BENCH_H
#define FL_TESTS_CUDA_BENCH_H

#include "tests/cuda/double/double.h"
#include "tests/support/check.h"

#include <cublas_v2.h>
#include <cudnn.h>

#define assert_done(call) assert_int_equal((call), 0)

/* Made afresh for each test, with both handles on the stream. */
extern cudaStream_t stream;
extern cublasHandle_t blas;
extern cudnnHandle_t dnn;
extern const float zero, one;

int open_bench(void **state);
int close_bench(void **state);
#define BENCH_TEST(name) cmocka_unit_test_setup_teardown(name, open_bench, close_bench)

/* These last until the test ends. NULL values leave the memory fresh. */
float *on_device(const float *values, size_t count);
float *pinned(size_t count);
cudnnTensorDescriptor_t tensor(cudnnTensorFormat_t format, int n, int c, int h, int w);

#define VALUES(...) (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float)

/* Waits for the stream. A NaN that is expected must be found. */
void assert_holds(const float *device_values, const float *expected, size_t count);

/* Runs the statements in a child process, which they must end with these words on its stderr. */
#define assert_dies(words, ...)                                                                              \
    do {                                                                                                     \
        if (begin_child()) {                                                                                 \
            __VA_ARGS__;                                                                                     \
            leave_child();                                                                                   \
        }                                                                                                    \
        check_child(words, __FILE__, __LINE__);                                                              \
    } while (0)
int begin_child(void);
_Noreturn void leave_child(void);
void check_child(const char *words, const char *file, int line);

#endif
