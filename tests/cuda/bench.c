#include "bench.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

cudaStream_t stream;
cublasHandle_t blas;
cudnnHandle_t dnn;
const float zero = 0, one = 1;

enum { MOST = 64 };
static struct {
    void *device[MOST], *pinned[MOST];
    cudnnTensorDescriptor_t tensors[MOST];
    int device_count, pinned_count, tensor_count;
} made;

int open_bench(__attribute__((unused)) void **state) {
    return cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) || cublasCreate(&blas) ||
           cublasSetStream(blas, stream) || cudnnCreate(&dnn) || cudnnSetStream(dnn, stream);
}

int close_bench(__attribute__((unused)) void **state) {
    while (made.device_count)
        cudaFree(made.device[--made.device_count]);
    while (made.pinned_count)
        cudaFreeHost(made.pinned[--made.pinned_count]);
    while (made.tensor_count)
        cudnnDestroyTensorDescriptor(made.tensors[--made.tensor_count]);
    return cudnnDestroy(dnn) || cublasDestroy(blas) || cudaStreamDestroy(stream) ||
           fl_double_count().live_objects;
}

float *on_device(const float *values, size_t count) {
    assert_true(made.device_count < MOST);
    void **memory = &made.device[made.device_count++];
    assert_done(cudaMalloc(memory, count * sizeof *values));
    if (values)
        assert_done(cudaMemcpyAsync(*memory, values, count * sizeof *values, cudaMemcpyHostToDevice, stream));
    return *memory;
}

float *pinned(size_t count) {
    assert_true(made.pinned_count < MOST);
    void **memory = &made.pinned[made.pinned_count++];
    assert_done(cudaMallocHost(memory, count * sizeof(float)));
    return *memory;
}

cudnnTensorDescriptor_t tensor(cudnnTensorFormat_t format, int n, int c, int h, int w) {
    assert_true(made.tensor_count < MOST);
    cudnnTensorDescriptor_t *descriptor = &made.tensors[made.tensor_count++];
    assert_done(cudnnCreateTensorDescriptor(descriptor));
    assert_done(cudnnSetTensor4dDescriptor(*descriptor, format, CUDNN_DATA_FLOAT, n, c, h, w));
    return *descriptor;
}

void assert_holds(const float *device_values, const float *expected, size_t count) {
    float *found = pinned(count);
    assert_done(cudaMemcpyAsync(found, device_values, count * sizeof *found, cudaMemcpyDeviceToHost, stream));
    assert_done(cudaStreamSynchronize(stream));
    for (size_t i = 0; i < count; i++)
        if (isnan(expected[i]) ? !isnan(found[i])
                               : !(fabsf(found[i] - expected[i]) <= 2e-6f * (1 + fabsf(expected[i]))))
            fail_msg("value %zu is %.8g, not %.8g", i, found[i], expected[i]);
}

static pid_t child;
static int child_output[2];

static void report_fault(__attribute__((unused)) int number) {
    _exit(write(STDERR_FILENO, "fault", 5) ? 1 : 2);
}

int begin_child(void) {
    assert_done(pipe(child_output));
    fflush(NULL);
    child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        dup2(child_output[1], STDERR_FILENO);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(SIGSEGV, report_fault);
    }
    close(child_output[1]);
    return child == 0;
}

void leave_child(void) {
    _exit(0);
}

void check_child(const char *words, const char *file, int line) {
    char said[16384] = "";
    FILE *output = fdopen(child_output[0], "r");
    assert_non_null(output);
    said[fread(said, 1, sizeof said - 1, output)] = '\0';
    fclose(output);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (status == 0 || !strstr(said, words))
        fail_msg("%s:%d: expected an end with \"%s\", and got status %d with \"%s\"", file, line, words,
                 status, said);
}
