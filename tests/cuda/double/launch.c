/* Runs a kernel's own body. Each launch takes its blocks, and each block its threads, in another order. */
#include "nn/cuda/kernels/kernel.h"
#include "tests/cuda/double/device.h"

#include <string.h>

enum { MAX_ARGUMENT_BYTES = 4096 };

typedef struct {
    const fl_kernel *kernel;
    int64_t blocks;
    max_align_t arguments[MAX_ARGUMENT_BYTES / sizeof(max_align_t)];
} launch;

static void run(const void *arguments) {
    static const int64_t prime =
        2147483659; /* above any number of blocks, so its multiples visit each once */
    static uint32_t turn;
    const launch *call = arguments;
    int64_t index = turn % call->blocks;
    for (int64_t i = 0; i < call->blocks; i++, index = (index + prime) % call->blocks) {
        turn = turn * 1664525 + 1013904223;
        call->kernel->run_on_host(call->arguments, (fl_block){index, (int)((turn >> 16) % FL_THREADS)});
    }
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args, size_t sharedMem,
                             cudaStream_t stream) {
    const fl_kernel *kernel = func;
    FL_DOUBLE_CALL_NAMED(kernel->name);
    FL_DOUBLE_MODELS(gridDim.y == 1 && gridDim.z == 1 && sharedMem == 0);
    FL_DOUBLE_MODELS(blockDim.x == FL_THREADS && blockDim.y == 1 && blockDim.z == 1);
    FL_DOUBLE_NEED(gridDim.x >= 1 && gridDim.x <= INT32_MAX, "a grid cannot have %u blocks", gridDim.x);
    FL_DOUBLE_MODELS(kernel->argument_bytes <= MAX_ARGUMENT_BYTES);
    if (fl_double_work_fails(stream))
        return fl_double_fail(cudaErrorLaunchOutOfResources);
    launch call;
    call.kernel = kernel;
    call.blocks = gridDim.x;
    memcpy(call.arguments, args[0], kernel->argument_bytes);
    for (size_t i = 0; i < kernel->pointer_count; i++) {
        const void *pointer;
        memcpy(&pointer, (const char *)args[0] + i * sizeof pointer, sizeof pointer);
        FL_DOUBLE_NEED(!pointer || fl_double_is_device_memory(pointer), "pointer %zu is not device memory",
                       i);
        if (pointer)
            fl_double_check_range("a pointer", pointer, 0);
    }
    fl_double_queue(stream, (fl_double_task){.run = run}, &call,
                    offsetof(launch, arguments) + kernel->argument_bytes);
    return cudaSuccess;
}
