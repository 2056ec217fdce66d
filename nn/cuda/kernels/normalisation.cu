#include "nn/cuda/kernels/tiles.h"

FL_DEVICE void sum_moments(const fl_cuda_moments_arguments *a, fl_share share, fl_pack *first,
                           fl_pack *second, int width) {
    fl_pack sum = fl_pack_of(0), products = fl_pack_of(0);
    if (share.channel < a->tiling.channels) {
        const fl_pack centre = fl_load(a->centres + share.segment * a->centres_step + share.channel, width);
        for (int position = share.begin; position < share.end; position += share.step) {
            const int at = position * a->tiling.channels + share.channel;
            fl_pack centred = fl_load(a->input + at, width);
            FL_EACH_OF_PACK(k) centred.at[k] -= centre.at[k];
            const fl_pack factor = a->gradient ? fl_load(a->gradient + at, width) : centred;
            FL_EACH_OF_PACK(k) {
                sum.at[k] += factor.at[k];
                products.at[k] += factor.at[k] * centred.at[k];
            }
        }
    }
    *first = sum;
    *second = products;
}

FL_DEVICE void moments_block(const fl_cuda_moments_arguments *a, fl_block block, fl_pack *first,
                             fl_pack *second, int width) {
    const int channels = a->tiling.channels;
    FL_EACH_THREAD(t) {
        sum_moments(a, fl_share_of(&a->tiling, block, t), &first[t], &second[t], width);
    }
    fl_sum_columns(block, first, a->tiling.columns, width);
    fl_sum_columns(block, second, a->tiling.columns, width);
    FL_EACH_THREAD(t) {
        const fl_share share = fl_share_of(&a->tiling, block, t);
        if (t >= a->tiling.columns || share.channel >= channels)
            continue;
        float *to = a->sums + (int64_t)share.strip * 2 * channels + share.channel;
        fl_store(to, first[t], width);
        fl_store(to + channels, second[t], width);
    }
}

FL_KERNEL(fl_cuda_moments, tiling) {
    FL_SHARED fl_pack first[FL_THREADS], second[FL_THREADS];
    if (a->tiling.width == 1)
        moments_block(a, block, first, second, 1);
    else
        moments_block(a, block, first, second, FL_WIDE);
}

typedef struct {
    int segment, channel, size; /* its first channel, and how many it has */
    double count;               /* of its values */
} norm_group;

FL_DEVICE norm_group group_of(const fl_tiling *tiling, int groups, fl_block block) {
    const int size = tiling->channels / groups;
    const norm_group group = {(int)block.index / groups, (int)block.index % groups * size, size,
                              (double)size * tiling->length};
    return group;
}

/* Where a channel's first moment over a strip is. */
FL_DEVICE int64_t moment_at(const fl_tiling *tiling, int segment, int strip, int channel) {
    return ((int64_t)segment * tiling->strips + strip) * 2 * tiling->channels + channel;
}

FL_KERNEL(fl_cuda_group_statistics, tiling) {
    FL_SHARED double sums[FL_THREADS], squares[FL_THREADS];
    const fl_tiling *tiling = &a->tiling;
    const norm_group group = group_of(tiling, a->groups, block);
    FL_EACH_THREAD(t) {
        double sum = 0, square = 0;
        for (int i = t; i < tiling->strips * group.size; i += FL_THREADS) {
            const int strip = i / group.size, channel = group.channel + i % group.size;
            const float *moments = a->sums + moment_at(tiling, group.segment, strip, channel);
            const double centre = a->input[group.segment * tiling->length * tiling->channels + channel];
            const double centres = strip == 0 ? centre * tiling->length : 0;
            sum += moments[0] + centres;
            square += moments[tiling->channels] + centre * (2.0 * moments[0] + centres);
        }
        sums[t] = sum;
        squares[t] = square;
    }
    const double mean = fl_block_sum(block, sums) / group.count;
    const double spread = fl_block_sum(block, squares) / group.count - mean * mean;
    const double variance = spread < 0 ? 0 : spread;
    FL_EACH_THREAD(t) {
        for (int channel = group.channel + t; channel < group.channel + group.size; channel += FL_THREADS) {
            a->mean[group.segment * tiling->channels + channel] = (float)mean;
            a->variance[group.segment * tiling->channels + channel] = (float)variance;
            if (!a->running_mean)
                continue;
            a->running_mean[channel] += (float)(a->momentum * (mean - a->running_mean[channel]));
            a->running_variance[channel] += (float)(a->momentum * (variance - a->running_variance[channel]));
        }
    }
}

FL_KERNEL(fl_cuda_group_slopes, tiling) {
    FL_SHARED double sums[FL_THREADS], products[FL_THREADS];
    const fl_tiling *tiling = &a->tiling;
    const norm_group group = group_of(tiling, a->groups, block);
    FL_EACH_THREAD(t) {
        double sum = 0, product = 0;
        for (int i = t; i < tiling->strips * group.size; i += FL_THREADS) {
            const int channel = group.channel + i % group.size;
            const float *moments = a->sums + moment_at(tiling, group.segment, i / group.size, channel);
            sum += (double)a->weight[channel] * moments[0];
            product += (double)a->weight[channel] * moments[tiling->channels];
        }
        sums[t] = sum;
        products[t] = product;
    }
    const int first = group.segment * tiling->channels + group.channel;
    const double inverse = fl_inverse_deviation(a->variance[first], a->epsilon);
    const double offset = -fl_block_sum(block, sums) * inverse / group.count;
    const double slope = -fl_block_sum(block, products) * inverse * inverse * inverse / group.count;
    FL_EACH_THREAD(t) {
        for (int i = t; i < group.size; i += FL_THREADS) {
            a->offsets[first + i] = (float)offset;
            a->slopes[first + i] = (float)slope;
        }
    }
}

FL_KERNEL(fl_cuda_norm_to_weights, tiling) {
    FL_SHARED double sums[FL_THREADS], products[FL_THREADS];
    const fl_tiling *tiling = &a->tiling;
    const int channel = (int)block.index;
    FL_EACH_THREAD(t) {
        double sum = 0, product = 0;
        for (int i = t; i < tiling->segments * tiling->strips; i += FL_THREADS) {
            const float *moments = a->sums + moment_at(tiling, 0, i, channel);
            const float variance = a->variance[i / tiling->strips * a->statistics_step + channel];
            sum += moments[0];
            product += (double)moments[tiling->channels] * fl_inverse_deviation(variance, a->epsilon);
        }
        sums[t] = sum;
        products[t] = product;
    }
    const double to_bias = fl_block_sum(block, sums), to_weight = fl_block_sum(block, products);
    FL_EACH_THREAD(t) {
        if (t > 0)
            continue;
        a->bias_gradient[channel] = (float)to_bias;
        a->weight_gradient[channel] = (float)to_weight;
    }
}

FL_DEVICE void pass_norm_back(const fl_cuda_norm_to_input_arguments *a, fl_share share, int width) {
    const int statistic = share.segment * a->statistics_step + share.channel;
    const fl_pack mean = fl_load(a->mean + statistic, width);
    const fl_pack scale = fl_norm_scale(a->variance, statistic, a->weight, share.channel, a->epsilon, width);
    const fl_pack offset = fl_load_or(a->offsets, statistic, 0, width);
    const fl_pack slope = fl_load_or(a->slopes, statistic, 0, width);
    for (int position = share.begin; position < share.end; position += share.step) {
        const int at = position * a->tiling.channels + share.channel;
        const fl_pack input = a->slopes ? fl_load(a->input + at, width) : mean;
        fl_pack pack = fl_load(a->from + at, width);
        FL_EACH_OF_PACK(k) {
            pack.at[k] = pack.at[k] * scale.at[k] + offset.at[k] + slope.at[k] * (input.at[k] - mean.at[k]);
        }
        fl_store_or_add(a->to + at, pack, a->adds, width);
    }
}

FL_KERNEL(fl_cuda_norm_to_input, tiling) {
    FL_EACH_THREAD(t) {
        const fl_share share = fl_share_of(&a->tiling, block, t);
        if (share.channel >= a->tiling.channels)
            continue;
        if (a->tiling.width == 1)
            pass_norm_back(a, share, 1);
        else
            pass_norm_back(a, share, FL_WIDE);
    }
}
