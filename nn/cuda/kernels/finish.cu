#include "nn/cuda/kernels/tiles.h"

FL_DEVICE int position_in_other(const fl_cuda_finish_arguments *a, int position) {
    if (!a->other_height)
        return position;
    const int row = position / a->width, x = position % a->width;
    const int other_row = row / a->height * a->other_height + row % a->height * a->other_height / a->height;
    return other_row * a->other_width + x * a->other_width / a->width;
}

FL_DEVICE void finish_share(const fl_cuda_finish_arguments *a, fl_share share, int width) {
    const int channels = a->tiling.channels, statistic = share.segment * a->statistics_step + share.channel;
    const fl_pack bias = fl_load_or(a->bias, share.channel, 0, width);
    const fl_pack mean = fl_load_or(a->mean, statistic, 0, width);
    const fl_pack scale = fl_norm_scale(a->variance, statistic, a->weight, share.channel, a->epsilon, width);
    const fl_pack shift = fl_load_or(a->shift, share.channel, 0, width);
    for (int position = share.begin; position < share.end; position += share.step) {
        const int at = position * channels + share.channel;
        const fl_pack other =
            fl_load_or(a->other, position_in_other(a, position) * channels + share.channel, 0, width);
        fl_pack pack = fl_load(a->from + at, width);
        FL_EACH_OF_PACK(k) {
            const float sum =
                (pack.at[k] + bias.at[k] - mean.at[k]) * scale.at[k] + shift.at[k] + other.at[k];
            pack.at[k] = a->rectifies && sum <= 0 ? 0 : sum; /* NaN passes */
        }
        fl_store(a->to + at, pack, width);
    }
}

FL_KERNEL(fl_cuda_finish, tiling) {
    FL_EACH_THREAD(t) {
        const fl_share share = fl_share_of(&a->tiling, block, t);
        if (share.channel >= a->tiling.channels)
            continue;
        if (a->tiling.width == 1)
            finish_share(a, share, 1);
        else
            finish_share(a, share, FL_WIDE);
    }
}

FL_DEVICE fl_pack gate_share(const fl_cuda_gate_arguments *a, fl_share share, int width) {
    const fl_pack scale =
        fl_norm_scale(a->variance, share.channel, a->weight, share.channel, a->epsilon, width);
    fl_pack sum = fl_pack_of(0);
    for (int position = share.begin; position < share.end; position += share.step) {
        const int at = position * a->tiling.channels + share.channel;
        const fl_pack output = fl_load_or(a->output, at, 1, width);
        fl_pack pack = fl_load(a->from + at, width);
        FL_EACH_OF_PACK(k) pack.at[k] = output.at[k] <= 0 ? 0 : pack.at[k];
        const fl_pack unscaled = pack;
        FL_EACH_OF_PACK(k) {
            pack.at[k] *= scale.at[k];
            sum.at[k] += pack.at[k];
        }
        if (a->to)
            fl_store_or_add(a->to + at, pack, a->adds, width);
        if (a->other) /* second, because it is the same as `to` where a node is added to itself */
            fl_store_or_add(a->other + at, unscaled, a->adds_to_other, width);
    }
    return sum;
}

FL_DEVICE void gate_block(const fl_cuda_gate_arguments *a, fl_block block, fl_pack *sums, int width) {
    const int channels = a->tiling.channels;
    FL_EACH_THREAD(t) {
        const fl_share share = fl_share_of(&a->tiling, block, t);
        sums[t] = share.channel < channels ? gate_share(a, share, width) : fl_pack_of(0);
    }
    if (!a->sums)
        return;
    fl_sum_columns(block, sums, a->tiling.columns, width);
    FL_EACH_THREAD(t) {
        const fl_share share = fl_share_of(&a->tiling, block, t);
        if (t < a->tiling.columns && share.channel < channels)
            fl_store_or_add(a->sums + share.strip * channels + share.channel, sums[t], a->adds_to_sums,
                            width);
    }
}

FL_KERNEL(fl_cuda_gate, tiling) {
    FL_SHARED fl_pack sums[FL_THREADS];
    if (a->tiling.width == 1)
        gate_block(a, block, sums, 1);
    else
        gate_block(a, block, sums, FL_WIDE);
}
