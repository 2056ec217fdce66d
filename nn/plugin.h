/* What the CUDA plug-in offers the programs. It exports one symbol, `fl_cuda_plugin`, and is never unloaded.
 * Any thread may call any of its functions, and several threads at once. */
#ifndef FL_NN_PLUGIN_H
#define FL_NN_PLUGIN_H

#include "nn/backend.h"
#include "nn/device.h"

/* From the folder above the one that holds the running program, in a build tree and when installed. */
#define FL_PLUGIN_PATH "lib/flurry/libflurry_cuda.so"
#define FL_PLUGIN_SYMBOL "fl_cuda_plugin"

typedef struct {
    int version; /* FL_BACKEND_VERSION. It stays first, so that any release can read it */

    /* How many GPUs are visible. Where there is none it fails, saying why. */
    fl_status (*count)(int *count, fl_error *error);

    /* Fails, saying why, unless the GPU works: it takes a context, and runs one of the plug-in's kernels. */
    fl_status (*examine)(int ordinal, fl_gpu *gpu, fl_error *error);

    /* Copies bytes to a GPU, where any of its engines may read them once this returns. Gives their address
     * there, or NULL if they would take more than half of its free memory or cannot be copied. */
    const uint8_t *(*keep)(int ordinal, const uint8_t *bytes, size_t size);

    /* Frees such a copy, which no engine is reading. */
    void (*drop)(int ordinal, const uint8_t *kept);

    const fl_backend *backend;
} fl_plugin;

__attribute__((visibility("default"))) extern const fl_plugin fl_cuda_plugin;

/* The programs' side. The first call loads the plug-in, and later ones give the same answer. */
fl_status fl_plugin_load(const fl_plugin **plugin, fl_error *error);

/* Fails, saying why, unless NVIDIA's driver shows a GPU. It loads no library but the driver's own. */
fl_status fl_driver_probe(fl_error *error);

#endif
