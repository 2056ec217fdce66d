/* As much of NVIDIA's driver, libcuda.so.1, as `--device auto` asks before it loads the plug-in. */
#include <cuda.h>
#include <cuda_runtime_api.h>

__attribute__((visibility("default"))) CUresult cuDeviceGetCount(int *count) {
    return cudaGetDeviceCount(count) == cudaSuccess ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

__attribute__((visibility("default"))) CUresult cuInit(unsigned int Flags) {
    int count;
    return Flags ? CUDA_ERROR_INVALID_VALUE : cuDeviceGetCount(&count);
}
