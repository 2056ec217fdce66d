/* How a kernel is written, so that its one body compiles both as CUDA and as C, which tests run on the host.
 *
 * A body is the program of one block. Code inside FL_EACH_THREAD is that of each thread, and ends in a
 * barrier; it may `continue`, but neither `break` out nor `return`. Code outside it must be the same for all
 * threads, and write no memory. Threads keep what outlasts a barrier in FL_SHARED arrays. Blocks run in any
 * order and use no atomics, so every kernel gives the same bits each time. */
#ifndef FL_NN_CUDA_KERNELS_KERNEL_H
#define FL_NN_CUDA_KERNELS_KERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FL_THREADS = 256, /* in every block */
    FL_WIDE = 4       /* floats in the widest load */
};

typedef struct {
    int64_t index;
    int order; /* on the host, thread `turn ^ order` runs at each turn. Any value below FL_THREADS will do */
} fl_block;

/* A kernel `name` takes one structure, `name_arguments`, that begins with all its pointers. */
typedef struct {
    const char *name;
    const void *entry; /* for cudaLaunchKernel. On the host, this structure itself */
    size_t argument_bytes, pointer_count;
    void (*run_on_host)(const void *arguments, fl_block block); /* NULL in the plug-in */
} fl_kernel;

#ifdef __CUDACC__

#define FL_DECLARE_KERNEL(name) extern "C" const fl_kernel name
#define FL_DEVICE static __device__ __forceinline__
#define FL_SHARED __shared__
#define FL_UNROLL _Pragma("unroll")
#define FL_UNROLL_BY_8 _Pragma("unroll 8")
#define FL_BARRIER() __syncthreads()
#define FL_EACH_THREAD(thread) for (int thread = threadIdx.x, once = 1; once; once = 0, __syncthreads())

/* Begins the body, which sees its arguments as `a`, and `block`. */
#define FL_KERNEL(name, first_scalar)                                                                        \
    FL_DEVICE void name##_body(const name##_arguments *a, fl_block block);                                   \
    static __global__ void __launch_bounds__(FL_THREADS)                                                     \
        name##_entry(const __grid_constant__ name##_arguments arguments) {                                   \
        name##_body(&arguments, fl_block{blockIdx.x, 0});                                                    \
    }                                                                                                        \
    const fl_kernel name = {#name, (const void *)name##_entry, sizeof(name##_arguments),                     \
                            offsetof(name##_arguments, first_scalar) / sizeof(void *), NULL};                \
    FL_DEVICE void name##_body(const name##_arguments *a, fl_block block)

#else

#define FL_DECLARE_KERNEL(name) extern const fl_kernel name
#define FL_DEVICE static inline
#define FL_SHARED
#define FL_UNROLL
#define FL_UNROLL_BY_8
#define FL_BARRIER() ((void)0)
#define FL_EACH_THREAD(thread)                                                                               \
    for (int turn = 0, (thread) = block.order; turn < FL_THREADS; turn++, (thread) = turn ^ block.order)

#define FL_KERNEL(name, first_scalar)                                                                        \
    static void name##_body(const name##_arguments *a, fl_block block);                                      \
    static void name##_entry(const void *arguments, fl_block block) {                                        \
        name##_body(arguments, block);                                                                       \
    }                                                                                                        \
    const fl_kernel name = {#name, &(name), sizeof(name##_arguments),                                        \
                            offsetof(name##_arguments, first_scalar) / sizeof(void *), name##_entry};        \
    static void name##_body(const name##_arguments *a, fl_block block)

#endif

#endif
