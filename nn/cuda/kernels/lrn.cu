#include "nn/cuda/kernels/lrn.h"
#include "nn/cuda/kernels/tools.h"

/* Over the neighbours of value `i`, which are also the values that have it as one: the sum of their squares,
 * or going back that of gradient * output / base. */
FL_DEVICE float sum_neighbours(const fl_cuda_lrn_arguments *a, int i, bool going_back) {
    const int channel = i % a->channels, x = i / a->channels % a->width,
              y = i / a->channels / a->width % a->height;
    const int reach = a->pixel_reach, deep = a->channel_reach;
    float sum = 0;
    for (int down = -fl_least(reach, y); down <= fl_least(reach, a->height - 1 - y); down++) {
        for (int across = -fl_least(reach, x); across <= fl_least(reach, a->width - 1 - x); across++) {
            for (int in = -fl_least(deep, channel); in <= fl_least(deep, a->channels - 1 - channel); in++) {
                const int at = i + (down * a->width + across) * a->channels + in;
                sum +=
                    going_back ? a->gradient[at] * a->output[at] / a->bases[at] : a->input[at] * a->input[at];
            }
        }
    }
    return sum;
}

FL_KERNEL(fl_cuda_lrn, count) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t);
        if (i >= a->count)
            continue;
        const float base = a->bias + a->share * sum_neighbours(a, (int)i, false);
        a->bases[i] = base;
        a->output[i] = a->input[i] * powf(base, -a->beta);
    }
}

FL_KERNEL(fl_cuda_lrn_back, count) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t);
        if (i >= a->count)
            continue;
        const float direct = a->gradient[i] * powf(a->bases[i], -a->beta);
        const float through_bases = 2 * a->share * a->beta * a->input[i] * sum_neighbours(a, (int)i, true);
        fl_put_or_add(a->to + i, direct - through_bases, a->adds);
    }
}
