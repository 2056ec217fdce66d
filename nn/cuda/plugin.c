/* The plug-in's one export. */
#include "nn/plugin.h"

#include "base/text.h"
#include "nn/cuda/backend.h"
#include "nn/cuda/kernels/moves.h"
#include "nn/cuda/post.h"

enum { TRAY_BYTES = 1 << 20 };

static fl_status count_gpus(int *count, fl_error *error) {
    fl_cuda_fault fault = {0};
    *count = 0;
    FL_CUDA(&fault, cudaGetDeviceCount(count));
    return fl_cuda_report(&fault, error);
}

/* A stream and a post, for a job that belongs to no engine. */
typedef struct {
    fl_cuda_fault fault;
    fl_cuda_lane lane;
    fl_cuda_memory memory;
    fl_cuda_post post;
} errand;

static void begin_errand(errand *job, int ordinal, size_t tray_bytes) {
    *job = (errand){.lane.fault = &job->fault, .memory.fault = &job->fault};
    FL_CUDA(&job->fault, cudaSetDevice(ordinal));
    FL_CUDA(&job->fault, cudaStreamCreateWithFlags(&job->lane.stream, cudaStreamNonBlocking));
    fl_cuda_post_plan(&job->post, &job->memory, tray_bytes);
    fl_cuda_memory_commit(&job->memory);
    fl_cuda_post_open(&job->post, &job->memory, &job->lane);
}

static void end_errand(errand *job) {
    FL_CUDA(&job->fault, cudaStreamSynchronize(job->lane.stream));
    fl_cuda_lane_close(&job->lane);
    fl_cuda_post_close(&job->post);
    fl_cuda_memory_free(&job->memory);
}

/* Copies the first value of the inbox over the second. */
static void try_kernel(errand *job) {
    float values[] = {1, 0}, *inbox = (float *)job->post.inbox;
    fl_cuda_post_deliver(&job->post, inbox, values, sizeof values);
    fl_cuda_launch(&job->lane, &fl_cuda_gather, 1,
                   &(fl_cuda_gather_arguments){.from = inbox, .to = inbox + 1, .count = 1, .width = 1});
    fl_cuda_post_fetch(&job->post, values, inbox, sizeof values);
    if (values[1] != 1)
        fl_cuda_fail(&job->fault, "a kernel gave a wrong result");
}

static fl_status examine(int ordinal, fl_gpu *gpu, fl_error *error) {
    errand job;
    begin_errand(&job, ordinal, 2 * sizeof(float));
    if (!job.fault.failed)
        try_kernel(&job);
    end_errand(&job);
    struct cudaDeviceProp properties = {0};
    FL_CUDA(&job.fault, cudaGetDeviceProperties(&properties, ordinal));
    *gpu = (fl_gpu){.major = properties.major, .minor = properties.minor};
    fl_format(gpu->name, sizeof gpu->name, "%s", properties.name);
    FL_CUDA(&job.fault, cudaMemGetInfo(&gpu->free_bytes, &gpu->total_bytes));
    return fl_cuda_report(&job.fault, error);
}

static void drop(int ordinal, const uint8_t *kept) {
    if (kept && cudaSetDevice(ordinal) == cudaSuccess)
        cudaFree((void *)kept);
}

static const uint8_t *keep(int ordinal, const uint8_t *bytes, size_t size) {
    errand job;
    begin_errand(&job, ordinal, FL_MIN(size, TRAY_BYTES));
    size_t free_bytes = 0, total_bytes = 0;
    FL_CUDA(&job.fault, cudaMemGetInfo(&free_bytes, &total_bytes));
    uint8_t *kept = size <= free_bytes / 2 ? fl_cuda_allocate(&job.fault, size, size) : NULL;
    if (kept)
        fl_cuda_post_deliver(&job.post, kept, bytes, size);
    end_errand(&job);
    if (!job.fault.failed)
        return kept;
    drop(ordinal, kept);
    return NULL;
}

const fl_plugin fl_cuda_plugin = {
    .version = FL_BACKEND_VERSION,
    .count = count_gpus,
    .examine = examine,
    .keep = keep,
    .drop = drop,
    .backend = &fl_cuda_backend,
};
