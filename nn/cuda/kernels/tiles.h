/* A thread's share of a tiled matrix. */
#ifndef FL_NN_CUDA_KERNELS_TILES_H
#define FL_NN_CUDA_KERNELS_TILES_H

#include "nn/cuda/kernels/channels.h"
#include "nn/cuda/kernels/tools.h"

typedef struct {
    int channel;          /* the first of its pack; it may be past the last */
    int segment, strip;   /* strips are counted across segments */
    int begin, end, step; /* positions, counted likewise */
} fl_share;

FL_DEVICE fl_share fl_share_of(const fl_tiling *tiling, fl_block block, int thread) {
    const int tile = (int)block.index % tiling->tiles;
    fl_share share;
    share.channel = (tile * tiling->columns + (thread & (tiling->columns - 1))) * tiling->width;
    share.strip = (int)block.index / tiling->tiles;
    share.segment = share.strip / tiling->strips;
    const int first = share.strip % tiling->strips * tiling->strip_length;
    share.begin = share.segment * tiling->length + first + thread / tiling->columns;
    share.end = share.segment * tiling->length + fl_least(first + tiling->strip_length, tiling->length);
    share.step = FL_THREADS / tiling->columns;
    return share;
}

/* Takes a shared pack from every thread, and leaves the sum of each column in the first threads' packs. */
FL_DEVICE void fl_sum_columns(fl_block block, fl_pack *packs, int columns, int width) {
    for (int left = FL_THREADS / 2; left >= columns; left /= 2) {
        FL_EACH_THREAD(t) {
            if (t < left)
                fl_store_or_add(packs[t].at, packs[t + left], true, width);
        }
    }
}

FL_DEVICE float fl_inverse_deviation(float variance, float epsilon) {
    return 1 / sqrtf(variance + epsilon);
}

/* What a normalisation multiplies by, or 1 if there is no variance. */
FL_DEVICE fl_pack fl_norm_scale(const float *variance, int statistic, const float *weight, int channel,
                                float epsilon, int width) {
    if (!variance)
        return fl_pack_of(1);
    const fl_pack variances = fl_load(variance + statistic, width);
    fl_pack scale = fl_load(weight + channel, width);
    FL_EACH_OF_PACK(k) scale.at[k] *= fl_inverse_deviation(variances.at[k], epsilon);
    return scale;
}

#endif
