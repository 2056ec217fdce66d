/* Device and pinned memory. Each allocation has pages of its own, between two that nothing may touch, and
 * ends as near the second as its alignment allows. No address is used twice, so a stale pointer always
 * faults. */
#include "tests/cuda/double/device.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PINNED = -1, ALIGNMENT = 256, SPOILT_FILE_BYTES = 2 << 20 };

static const unsigned char pattern[4] = {0xff, 0xff, 0xff, 0x7f};

typedef struct allocation {
    struct allocation *next;
    int device; /* or PINNED */
    unsigned char *pages, *start;
    size_t page_bytes, bytes;
} allocation;

static allocation *allocations;
static size_t used[FL_DOUBLE_MAX_DEVICES];
static int64_t allocations_before_failure = -1;

void fl_double_fail_allocation(int64_t after) {
    FL_DOUBLE_CALL();
    allocations_before_failure = after;
}

static bool is_due_to_fail(void) {
    return allocations_before_failure >= 0 && allocations_before_failure-- == 0;
}

void fl_double_spoil(void *start, size_t bytes) {
    unsigned char *at = start;
    size_t filled = bytes < sizeof pattern ? bytes : sizeof pattern;
    if (filled)
        memcpy(at, pattern, filled);
    for (; filled < bytes; filled *= 2)
        memcpy(at + filled, at, filled < bytes - filled ? filled : bytes - filled);
}

static size_t round_up(size_t bytes, size_t unit) {
    return (bytes + unit - 1) / unit * unit;
}

static allocation *find(const void *address) {
    allocation *found = allocations;
    while (found && (uintptr_t)address - (uintptr_t)found->start > found->bytes)
        found = found->next;
    return found;
}

static void protect(const allocation *memory, bool open) {
    int failed = mprotect(memory->pages, memory->page_bytes, open ? PROT_READ | PROT_WRITE : PROT_NONE);
    FL_DOUBLE_NEED(!failed, "the host has no %zu bytes to model it with", memory->page_bytes);
}

/* Fresh pages are private copies of one spoilt file, so those that nothing touches cost neither time nor
 * memory. */
static void map_spoilt(unsigned char *pages, size_t bytes) {
    static int file = -1;
    if (file < 0) {
        void *content = fl_double_host_memory(SPOILT_FILE_BYTES);
        fl_double_spoil(content, SPOILT_FILE_BYTES);
        file = memfd_create("spoilt", MFD_CLOEXEC);
        FL_DOUBLE_NEED(file >= 0 && write(file, content, SPOILT_FILE_BYTES) == SPOILT_FILE_BYTES,
                       "the host gives no file in memory");
        free(content);
    }
    for (size_t done = 0; done < bytes; done += SPOILT_FILE_BYTES) {
        size_t count = bytes - done < SPOILT_FILE_BYTES ? bytes - done : SPOILT_FILE_BYTES;
        FL_DOUBLE_NEED(mmap(pages + done, count, PROT_NONE, MAP_PRIVATE | MAP_FIXED, file, 0) != MAP_FAILED,
                       "the host has no %zu bytes to model it with", bytes);
    }
}

static void *allocate(int device, size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), page_bytes = round_up(bytes, page);
    unsigned char *mapping = mmap(NULL, page_bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    FL_DOUBLE_NEED(mapping != MAP_FAILED, "the host has no %zu bytes to model it with", bytes);
    allocation *memory = fl_double_host_memory(sizeof *memory);
    *memory = (allocation){.next = allocations,
                           .device = device,
                           .pages = mapping + page,
                           .start = mapping + page + page_bytes - round_up(bytes, ALIGNMENT),
                           .page_bytes = page_bytes,
                           .bytes = bytes};
    allocations = memory;
    map_spoilt(memory->pages, page_bytes);
    ASAN_POISON_MEMORY_REGION(memory->pages, (size_t)(memory->start - memory->pages));
    ASAN_POISON_MEMORY_REGION(memory->start + bytes, round_up(bytes, ALIGNMENT) - bytes);
    protect(memory, device == PINNED);
    fl_double_counted.allocations++;
    fl_double_counted.live_objects++;
    return memory->start;
}

static void check_margins(const allocation *memory) {
    protect(memory, true);
    ASAN_UNPOISON_MEMORY_REGION(memory->start + memory->bytes,
                                round_up(memory->bytes, ALIGNMENT) - memory->bytes);
    ASAN_UNPOISON_MEMORY_REGION(memory->pages, (size_t)(memory->start - memory->pages));
    for (const unsigned char *at = memory->pages; at < memory->start; at++)
        FL_DOUBLE_NEED(*at == pattern[(uintptr_t)at % sizeof pattern],
                       "something wrote before this allocation of %zu bytes", memory->bytes);
    for (const unsigned char *at = memory->start + memory->bytes; at < memory->pages + memory->page_bytes;
         at++)
        FL_DOUBLE_NEED(*at == pattern[(uintptr_t)at % sizeof pattern],
                       "something wrote past this allocation of %zu bytes", memory->bytes);
}

/* Freeing waits for the device, as it does on a GPU. */
static cudaError_t release(void *start, bool pinned) {
    if (!start)
        return cudaSuccess;
    allocation *memory = find(start), **link = &allocations;
    FL_DOUBLE_NEED(memory && memory->start == start && (memory->device == PINNED) == pinned,
                   "this is not the start of a live allocation of its kind");
    FL_DOUBLE_NEED(pinned || memory->device == fl_double_device(), "the memory is another device's");
    fl_double_finish_device();
    check_margins(memory);
    FL_DOUBLE_NEED(mmap(memory->pages, memory->page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                        -1, 0) != MAP_FAILED,
                   "the host will not take the memory back");
    if (!pinned) {
        used[memory->device] -= memory->bytes;
        fl_double_counted.live_bytes -= (int64_t)memory->bytes;
    }
    fl_double_counted.live_objects--;
    while (*link != memory)
        link = &(*link)->next;
    *link = memory->next;
    free(memory);
    return cudaSuccess;
}

void fl_double_open_memory(int device, bool open) {
    for (const allocation *memory = allocations; memory; memory = memory->next)
        if (memory->device == device)
            protect(memory, open);
}

bool fl_double_is_device_memory(const void *address) {
    const allocation *memory = find(address);
    return memory && memory->device != PINNED;
}

bool fl_double_is_pinned(const void *address) {
    const allocation *memory = find(address);
    return memory && memory->device == PINNED;
}

static void check_end(const char *name, const allocation *memory, const void *start, size_t bytes) {
    size_t room = memory->bytes - (size_t)((const unsigned char *)start - memory->start);
    FL_DOUBLE_NEED(bytes <= room, "%s needs %zu bytes, but its allocation ends after %zu", name, bytes, room);
}

void fl_double_check_range(const char *name, const void *start, size_t bytes) {
    const allocation *memory = find(start);
    FL_DOUBLE_NEED(memory && memory->device != PINNED, "%s is not device memory", name);
    FL_DOUBLE_NEED(memory->device == fl_double_device(), "%s is another device's memory", name);
    check_end(name, memory, start, bytes);
}

void fl_double_check_floats(const char *name, const void *start, int64_t count) {
    fl_double_check_range(name, start, (size_t)count * sizeof(float));
    FL_DOUBLE_NEED((uintptr_t)start % sizeof(float) == 0, "%s is not aligned for floats", name);
}

void fl_double_check_space(const char *name, const void *start, size_t bytes, size_t needed) {
    FL_DOUBLE_NEED(bytes >= needed, "%s has %zu bytes, and needs %zu", name, bytes, needed);
    if (bytes)
        fl_double_check_range(name, start, bytes);
    FL_DOUBLE_NEED((uintptr_t)start % 16 == 0, "%s is not aligned to 16 bytes", name);
}

void fl_double_check_host_range(const char *name, const void *start, size_t bytes) {
    FL_DOUBLE_NEED(start && !fl_double_is_device_memory(start), "%s is not host memory", name);
    const allocation *memory = find(start);
    if (memory)
        check_end(name, memory, start, bytes);
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    FL_DOUBLE_CALL();
    if (!fl_double_has_device())
        return fl_double_fail(cudaErrorNoDevice);
    fl_double_check_no_capture();
    int device = fl_double_device();
    if (is_due_to_fail() || size > fl_double_capacity() - used[device])
        return fl_double_fail(cudaErrorMemoryAllocation);
    fl_double_counted.devices_used |= INT64_C(1) << device;
    *devPtr = size ? allocate(device, size) : NULL;
    used[device] += size;
    fl_double_counted.live_bytes += (int64_t)size;
    if (fl_double_counted.peak_bytes < fl_double_counted.live_bytes)
        fl_double_counted.peak_bytes = fl_double_counted.live_bytes;
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **ptr, size_t size) {
    FL_DOUBLE_CALL();
    if (!fl_double_has_device())
        return fl_double_fail(cudaErrorNoDevice);
    fl_double_check_no_capture();
    if (is_due_to_fail())
        return fl_double_fail(cudaErrorMemoryAllocation);
    *ptr = size ? allocate(PINNED, size) : NULL;
    return cudaSuccess;
}

cudaError_t cudaFree(void *devPtr) {
    FL_DOUBLE_CALL();
    return release(devPtr, false);
}

cudaError_t cudaFreeHost(void *ptr) {
    FL_DOUBLE_CALL();
    return release(ptr, true);
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    FL_DOUBLE_CALL();
    if (!fl_double_has_device())
        return fl_double_fail(cudaErrorNoDevice);
    *total = fl_double_capacity();
    *free = *total - used[fl_double_device()];
    return cudaSuccess;
}
