#include "nn/cuda/kernels/patches.h"
#include "nn/cuda/kernels/windows.h"

FL_DEVICE void unfold_pack(const fl_cuda_unfold_arguments *a, int at, int width) {
    const fl_patches *p = &a->patches;
    const fl_side down = p->sides.down, across = p->sides.across;
    const int tap = at / p->channels, patch = tap / across.kernel / down.kernel;
    const int position = p->first + patch / p->groups;
    const int y =
        fl_window_start(down, position / across.places % down.places) + tap / across.kernel % down.kernel;
    const int x = fl_window_start(across, position % across.places) + tap % across.kernel;
    const int cell = (position / across.places / down.places * down.cells + y) * across.cells + x;
    const bool is_inside = y >= 0 && y < down.cells && x >= 0 && x < across.cells;
    fl_store(a->matrix + at,
             is_inside ? fl_load(a->pictures + (cell * p->groups + patch % p->groups) * p->channels +
                                     at % p->channels,
                                 width)
                       : fl_pack_of(0),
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
    const fl_side down = p->sides.down, across = p->sides.across;
    const int group = at / p->channels % p->groups, cell = at / p->channels / p->groups;
    const int picture = cell / across.cells / down.cells, y = cell / across.cells % down.cells,
              x = cell % across.cells;
    fl_pack sum = fl_pack_of(0);
    bool is_read = false;
    FL_EACH_WINDOW_OVER(row, down, y) {
        FL_EACH_WINDOW_OVER(column, across, x) {
            const int position = (picture * down.places + row) * across.places + column - p->first;
            if (position < 0 || position >= p->count)
                continue;
            const int line = (position * p->groups + group) * down.kernel + y - fl_window_start(down, row);
            const int tap = line * across.kernel + x - fl_window_start(across, column);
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
