#include "nn/cuda/post.h"

#include <string.h>

enum { ALIGNMENT = 256, BRISK_BYTES = 2 << 20 };

static size_t padded(size_t bytes) {
    return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

void fl_cuda_post_expect(fl_cuda_post *post, size_t bytes) {
    post->capacity += padded(bytes);
}

void fl_cuda_post_plan(fl_cuda_post *post, fl_cuda_memory *memory, size_t plane_bytes) {
    post->capacity = FL_MAX(post->capacity, padded(FL_MIN(plane_bytes + 1, BRISK_BYTES)));
    fl_cuda_memory_ask(memory, &post->inbox, post->capacity, FL_FOR_EVER);
}

void fl_cuda_post_open(fl_cuda_post *post, fl_cuda_memory *memory, fl_cuda_lane *lane) {
    post->lane = lane;
    for (int i = 0; i < FL_TRAYS; i++) {
        post->trays[i] = fl_cuda_memory_pinned(memory, post->capacity);
        if (post->trays[i])
            memset(post->trays[i], 0, post->capacity); /* the gaps between parcels are sent too */
        FL_CUDA(lane->fault, cudaEventCreateWithFlags(&post->emptied[i], cudaEventDisableTiming));
    }
}

void fl_cuda_post_close(fl_cuda_post *post) {
    for (int i = 0; i < FL_TRAYS; i++)
        if (post->emptied[i])
            cudaEventDestroy(post->emptied[i]);
}

void fl_cuda_post_begin(fl_cuda_post *post) {
    post->turn = (post->turn + 1) % FL_TRAYS;
    post->filled = post->sent = 0;
    /* After a failure too, or work that is still queued would read a changed tray. */
    fl_cuda_check(post->lane->fault, cudaEventSynchronize(post->emptied[post->turn]), "cudaEventSynchronize");
}

fl_cuda_parcel fl_cuda_post_add(fl_cuda_post *post, size_t bytes) {
    const fl_cuda_parcel parcel = {post->trays[post->turn] + post->filled, post->inbox + post->filled};
    post->filled += padded(bytes);
    return parcel;
}

void *fl_cuda_post_copy(fl_cuda_post *post, const void *from, size_t bytes) {
    const fl_cuda_parcel parcel = fl_cuda_post_add(post, bytes);
    if (bytes > 0)
        memcpy(parcel.host, from, bytes);
    return parcel.device;
}

static void empty_tray(fl_cuda_post *post, void *to, size_t first, size_t bytes) {
    const fl_cuda_lane *lane = post->lane;
    FL_CUDA(lane->fault, cudaMemcpyAsync(to, post->trays[post->turn] + first, bytes, cudaMemcpyHostToDevice,
                                         lane->stream));
    FL_CUDA(lane->fault, cudaEventRecord(post->emptied[post->turn], lane->stream));
}

void fl_cuda_post_send(fl_cuda_post *post) {
    if (post->filled > post->sent)
        empty_tray(post, post->inbox + post->sent, post->sent, post->filled - post->sent);
    post->sent = post->filled;
}

void fl_cuda_post_deliver(fl_cuda_post *post, void *device, const void *host, size_t bytes) {
    for (size_t done = 0; done < bytes; done += post->capacity) {
        const size_t count = FL_MIN(post->capacity, bytes - done);
        fl_cuda_post_begin(post);
        memcpy(post->trays[post->turn], (const char *)host + done, count);
        empty_tray(post, (char *)device + done, 0, count);
    }
}

void fl_cuda_post_fetch(fl_cuda_post *post, void *host, const void *device, size_t bytes) {
    const fl_cuda_lane *lane = post->lane;
    for (size_t done = 0; done < bytes; done += post->capacity) {
        const size_t count = FL_MIN(post->capacity, bytes - done);
        fl_cuda_post_begin(post);
        FL_CUDA(lane->fault, cudaMemcpyAsync(post->trays[post->turn], (const char *)device + done, count,
                                             cudaMemcpyDeviceToHost, lane->stream));
        FL_CUDA(lane->fault, cudaStreamSynchronize(lane->stream));
        memcpy((char *)host + done, post->trays[post->turn], count);
    }
}
