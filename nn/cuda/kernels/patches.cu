#include "nn/cuda/kernels/patches.h"
#include "nn/cuda/kernels/tools.h"

FL_DEVICE void unfold_pack(const fl_cuda_unfold_arguments *a, int at, int width) {
    const fl_patches *p = &a->patches;
    const int tap = at / p->channels, position = p->first + tap / p->kernel / p->kernel;
    const int y = position / p->across % p->down * p->stride - p->padding + tap / p->kernel % p->kernel;
    const int x = position % p->across * p->stride - p->padding + tap % p->kernel;
    const int cell = (position / p->across / p->down * p->height + y) * p->width + x;
    const bool is_inside = y >= 0 && y < p->height && x >= 0 && x < p->width;
    fl_store(a->matrix + at,
             is_inside ? fl_load(a->pictures + cell * p->channels + at % p->channels, width) : fl_pack_of(0),
             width);
}

FL_KERNEL(fl_cuda_unfold, patches) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t);
        if (i < a->count && a->patches.pack == 1)
            unfold_pack(a, (int)i, 1);
        else if (i < a->count)
            unfold_pack(a, (int)i * FL_WIDE, FL_WIDE);
    }
}

FL_DEVICE void fold_pack(const fl_cuda_fold_arguments *a, int at, int width) {
    const fl_patches *p = &a->patches;
    const int cell = at / p->channels, picture = cell / p->width / p->height;
    const int y = cell / p->width % p->height + p->padding, x = cell % p->width + p->padding;
    fl_pack sum = fl_pack_of(0);
    bool is_read = false;
    for (int row = fl_least(y / p->stride, p->down - 1); row >= 0 && y - row * p->stride < p->kernel; row--) {
        for (int column = fl_least(x / p->stride, p->across - 1);
             column >= 0 && x - column * p->stride < p->kernel; column--) {
            const int position = (picture * p->down + row) * p->across + column - p->first;
            if (position < 0 || position >= p->count)
                continue;
            const int tap = (position * p->kernel + y - row * p->stride) * p->kernel + x - column * p->stride;
            const fl_pack copy = fl_load(a->matrix + tap * p->channels + at % p->channels, width);
            FL_EACH_OF_PACK(k) sum.at[k] += copy.at[k];
            is_read = true;
        }
    }
    if (is_read || !a->adds)
        fl_store_or_add(a->pictures + at, sum, a->adds, width);
}

FL_KERNEL(fl_cuda_fold, patches) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t);
        if (i < a->count && a->patches.pack == 1)
            fold_pack(a, (int)i, 1);
        else if (i < a->count)
            fold_pack(a, (int)i * FL_WIDE, FL_WIDE);
    }
}
