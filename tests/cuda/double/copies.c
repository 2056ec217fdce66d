/* Copies and fills. A GPU may make a copy at any time between its call and the next synchronisation. So a
 * pinned source must not change in that time, and a pinned target holds nothing until it is over. */
#include "tests/cuda/double/device.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    void *target;
    const void *source;
    size_t bytes;
    void *expected; /* what a source on the host held when the copy was queued */
    int value;
} transfer;

static void keep_source(void *arguments) {
    transfer *copy = arguments;
    fl_double_check_host_range("the source", copy->source, copy->bytes);
    copy->expected = memcpy(fl_double_host_memory(copy->bytes), copy->source, copy->bytes);
    fl_double_counted.bytes_to_device += (int64_t)copy->bytes;
}

static void copy_kept(const void *arguments) {
    const transfer *copy = arguments;
    memcpy(copy->target, copy->expected, copy->bytes);
    free(copy->expected);
}

static void copy_unchanged(const void *arguments) {
    const transfer *copy = arguments;
    FL_DOUBLE_NEED(memcmp(copy->source, copy->expected, copy->bytes) == 0,
                   "the host changed %zu pinned bytes without waiting for their copy", copy->bytes);
    copy_kept(copy);
}

static void spoil_target(void *arguments) {
    transfer *copy = arguments;
    fl_double_spoil(copy->target, copy->bytes);
    fl_double_counted.bytes_to_host += (int64_t)copy->bytes;
}

static void copy_now(const void *arguments) {
    const transfer *copy = arguments;
    memcpy(copy->target, copy->source, copy->bytes);
}

static void fill(const void *arguments) {
    const transfer *copy = arguments;
    memset(copy->target, copy->value, copy->bytes);
}

/* Whether the host's side is pinned. If not, the call itself reads or writes it, which no graph can repeat.
 */
static bool check_host_side(const char *name, const void *start, size_t bytes, cudaStream_t stream) {
    fl_double_check_host_range(name, start, bytes);
    if (fl_double_is_pinned(start))
        return true;
    FL_DOUBLE_NEED(!fl_double_is_capturing(stream), "%s of a captured copy is not pinned", name);
    fl_double_counted.pageable_bytes += (int64_t)bytes;
    return false;
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    FL_DOUBLE_CALL();
    transfer copy = {.target = dst, .source = src, .bytes = count};
    if (count == 0)
        return cudaSuccess;
    if (kind == cudaMemcpyHostToDevice) {
        fl_double_check_range("the target", dst, count);
        bool pinned = check_host_side("the source", src, count, stream);
        fl_double_queue(stream, (fl_double_task){pinned ? copy_unchanged : copy_kept, keep_source}, &copy,
                        sizeof copy);
    } else if (kind == cudaMemcpyDeviceToHost) {
        fl_double_check_range("the source", src, count);
        bool pinned = check_host_side("the target", dst, count, stream);
        fl_double_queue(stream, (fl_double_task){copy_now, spoil_target}, &copy, sizeof copy);
        if (!pinned)
            fl_double_finish_stream(stream);
    } else {
        FL_DOUBLE_MODELS(kind == cudaMemcpyDeviceToDevice);
        fl_double_check_range("the target", dst, count);
        fl_double_check_range("the source", src, count);
        FL_DOUBLE_NEED((uintptr_t)dst - (uintptr_t)src >= count && (uintptr_t)src - (uintptr_t)dst >= count,
                       "the source and the target overlap");
        FL_DOUBLE_QUEUE(stream, copy_now, copy);
    }
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    FL_DOUBLE_CALL();
    if (count == 0)
        return cudaSuccess;
    fl_double_check_range("the target", devPtr, count);
    transfer copy = {.target = devPtr, .bytes = count, .value = value};
    FL_DOUBLE_QUEUE(stream, fill, copy);
    return cudaSuccess;
}
