#include "nn/cpu/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { ALIGNMENT = FL_LINE * sizeof(float), HUGE_PAGE = 2 << 20 };

/* The head of an allocation; the buffer follows it. */
struct fl_memory_block {
    struct fl_memory_block *next;
};

static char *align(char *address, size_t alignment) {
    return address + (-(uintptr_t)address & (alignment - 1));
}

void *fl_memory_reserve(fl_memory *memory, int64_t count, size_t item_size) {
    const double bytes = (double)count * (double)item_size;
    memory->bytes += bytes;
    if (memory->failed || bytes > (double)(PTRDIFF_MAX / 2)) {
        memory->failed = true;
        return NULL;
    }
    const size_t size = (size_t)count * item_size;
    const size_t alignment = size >= HUGE_PAGE ? HUGE_PAGE : ALIGNMENT;
    struct fl_memory_block *block = calloc(1, alignment + size);
    if (!block) {
        memory->failed = true;
        return NULL;
    }
    block->next = memory->blocks;
    memory->blocks = block;
    char *buffer = align((char *)(block + 1), alignment);
#ifdef MADV_HUGEPAGE
    /* A step sweeps large weights twice, which with small pages overflows the TLB. This is only advice. */
    if (size >= HUGE_PAGE)
        (void)madvise(buffer, size / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return buffer;
}

int64_t *fl_memory_steps(fl_memory *memory, int64_t count, int64_t step) {
    int64_t *offsets = fl_memory_reserve(memory, count, sizeof *offsets);
    for (int64_t i = 0; offsets && i < count; i++)
        offsets[i] = i * step;
    return offsets;
}

void fl_memory_free(fl_memory *memory) {
    while (memory->blocks) {
        struct fl_memory_block *block = memory->blocks;
        memory->blocks = block->next;
        free(block);
    }
}
