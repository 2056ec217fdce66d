/* Where networks run: the CPU, or a GPU through the CUDA plug-in, which is loaded only when it is wanted. */
#ifndef FL_NN_DEVICE_H
#define FL_NN_DEVICE_H

#include "base/batch.h"
#include "base/error.h"

#include <stddef.h>

typedef struct {
    char name[256];
    int major, minor; /* its compute capability */
    size_t free_bytes, total_bytes;
} fl_gpu;

enum { FL_CPU_ORDINAL = -1 };

typedef struct {
    char name[24];     /* "cpu" or "cuda:N": what a network's settings take */
    int ordinal;       /* among the visible GPUs, or FL_CPU_ORDINAL */
    bool sees_gpu;     /* the driver shows one, whether or not it works */
    size_t free_bytes; /* of a GPU, when it was chosen */
    char note[512];    /* for the log: the GPU's facts, or why `auto` took the CPU. Empty for `cpu` */
    const struct fl_backend *backend;
} fl_device;

/* `wanted` is "auto", "cpu", "cuda" or "cuda:N". "cuda" is visible GPU `index` modulo their number. "auto" is
 * that or the next GPU that works, and otherwise the CPU. */
fl_status fl_device_choose(const char *wanted, uint32_t index, fl_device *device, fl_error *error);

/* A dataset's 8-bit images in a GPU's memory. All networks on that GPU may read it at once. */
struct fl_resident {
    int ordinal;
    int64_t count, image_size; /* the latter is channels x height x width */
    const uint8_t *pixels;     /* an address on the GPU. An input is (float)pixel / 255, by true division */
};

/* Copies the images to the device. False if it has no room or no use for them, as the CPU has not; batches
 * then bring their own inputs. Free a resident only once the networks that read it have been freed. */
bool fl_resident_make(const fl_device *device, const uint8_t *pixels, int64_t count, int64_t image_size,
                      fl_resident *resident);
void fl_resident_free(fl_resident *resident);

/* Refuses a batch whose resident images a network with this ordinal and input size could not read. */
fl_status fl_resident_check(const fl_batch *batch, int ordinal, int64_t image_size, fl_error *error);

#endif
