#include "nn/cuda/memory.h"

#include <stdlib.h>
#include <string.h>

struct fl_cuda_buffer {
    void *pointer;
    size_t bytes, order;
    fl_cuda_life life;
    fl_cuda_buffer *next_guest; /* the next that shares this one's allocation */
    bool is_guest;
    void *allocation;
};

struct fl_cuda_block {
    fl_cuda_block *next;
    void *memory;
    cudaError_t (*release)(void *memory); /* NULL for free */
};

void fl_cuda_memory_ask(fl_cuda_memory *memory, void *pointer, size_t bytes, fl_cuda_life life) {
    if (bytes == 0)
        return;
    if (memory->count == memory->capacity) {
        const size_t capacity = 2 * memory->capacity + 64;
        fl_cuda_buffer *grown = realloc(memory->buffers, capacity * sizeof *grown);
        if (!grown) {
            fl_cuda_fail(memory->fault, "out of memory");
            return;
        }
        memory->buffers = grown;
        memory->capacity = capacity;
    }
    memory->buffers[memory->count] =
        (fl_cuda_buffer){.pointer = pointer, .bytes = bytes, .order = memory->count, .life = life};
    memory->count++;
}

static int larger_first(const void *left, const void *right) {
    const fl_cuda_buffer *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static bool is_vacant(const fl_cuda_buffer *owner, fl_cuda_life life) {
    for (const fl_cuda_buffer *user = owner; user; user = user->next_guest)
        if (user->life.first <= life.last && life.first <= user->life.last)
            return false;
    return true;
}

/* Lodges each buffer with the smallest of the larger ones that is vacant, and returns the bytes needed. */
static size_t share(fl_cuda_memory *memory) {
    qsort(memory->buffers, memory->count, sizeof *memory->buffers, larger_first);
    size_t needed = 0;
    for (size_t i = 0; i < memory->count; i++) {
        fl_cuda_buffer *buffer = &memory->buffers[i];
        for (size_t j = i; j-- > 0 && !buffer->is_guest;) {
            fl_cuda_buffer *owner = &memory->buffers[j];
            if (owner->is_guest || !is_vacant(owner, buffer->life))
                continue;
            buffer->is_guest = true;
            buffer->next_guest = owner->next_guest;
            owner->next_guest = buffer;
        }
        needed += buffer->is_guest ? 0 : buffer->bytes;
    }
    return needed;
}

static void run_out(fl_cuda_fault *fault, size_t needed, size_t free_bytes) {
    fl_cuda_fail(
        fault,
        "out of GPU memory: the network needs %.0f MiB, and %.0f MiB is free. Use a smaller batch, or "
        "fewer trainers on this GPU",
        fl_mebibytes(needed), fl_mebibytes(free_bytes));
}

void *fl_cuda_allocate(fl_cuda_fault *fault, size_t bytes, size_t needed) {
    void *allocation = NULL;
    const cudaError_t status = fault->failed ? cudaSuccess : cudaMalloc(&allocation, bytes);
    size_t free_bytes = 0, total_bytes = 0;
    if (status == cudaErrorMemoryAllocation && cudaMemGetInfo(&free_bytes, &total_bytes) == cudaSuccess)
        run_out(fault, needed, free_bytes);
    fl_cuda_check(fault, status, "cudaMalloc");
    return status == cudaSuccess ? allocation : NULL;
}

void fl_cuda_memory_commit(fl_cuda_memory *memory) {
    size_t free_bytes = 0, total_bytes = 0;
    FL_CUDA(memory->fault, cudaMemGetInfo(&free_bytes, &total_bytes));
    if (memory->fault->failed)
        return;
    size_t needed = share(memory);
    if (needed > free_bytes)
        run_out(memory->fault, needed, free_bytes);
    for (size_t i = 0; i < memory->count; i++) {
        fl_cuda_buffer *owner = &memory->buffers[i];
        if (owner->is_guest)
            continue;
        owner->allocation = fl_cuda_allocate(memory->fault, owner->bytes, needed);
        needed -= owner->bytes;
        for (const fl_cuda_buffer *user = owner; user; user = user->next_guest)
            memcpy(user->pointer, &owner->allocation, sizeof owner->allocation);
    }
}

static fl_cuda_block *add_block(fl_cuda_memory *memory, cudaError_t (*release)(void *memory)) {
    fl_cuda_block *block = memory->fault->failed ? NULL : malloc(sizeof *block);
    if (block) {
        *block = (fl_cuda_block){.next = memory->blocks, .release = release};
        memory->blocks = block;
    } else {
        fl_cuda_fail(memory->fault, "out of memory");
    }
    return block;
}

void *fl_cuda_memory_host(fl_cuda_memory *memory, size_t count, size_t size) {
    fl_cuda_block *block = add_block(memory, NULL);
    if (block && (block->memory = calloc(FL_MAX(count, 1), size)))
        return block->memory;
    fl_cuda_fail(memory->fault, "out of memory");
    return NULL;
}

void *fl_cuda_memory_pinned(fl_cuda_memory *memory, size_t bytes) {
    fl_cuda_block *block = add_block(memory, cudaFreeHost);
    void *pinned = NULL;
    if (block && cudaMallocHost(&pinned, bytes) == cudaSuccess)
        return block->memory = pinned;
    fl_cuda_fail(memory->fault, "could not pin %.0f MiB of the host's memory", fl_mebibytes(bytes));
    cudaGetLastError();
    return NULL;
}

void fl_cuda_memory_enlarge(fl_cuda_memory *memory, void **buffer, size_t *bytes, size_t needed) {
    fl_cuda_block *block = needed > *bytes ? add_block(memory, cudaFree) : NULL;
    if (!block)
        return;
    const size_t larger = FL_MAX(needed, 2 * *bytes);
    block->memory = fl_cuda_allocate(memory->fault, larger, larger);
    if (!block->memory)
        return;
    *buffer = block->memory;
    *bytes = larger;
}

void fl_cuda_memory_free(fl_cuda_memory *memory) {
    for (size_t i = 0; i < memory->count; i++)
        if (memory->buffers[i].allocation)
            cudaFree(memory->buffers[i].allocation);
    free(memory->buffers);
    while (memory->blocks) {
        fl_cuda_block *block = memory->blocks;
        memory->blocks = block->next;
        if (!block->release)
            free(block->memory);
        else if (block->memory)
            block->release(block->memory);
        free(block);
    }
}
