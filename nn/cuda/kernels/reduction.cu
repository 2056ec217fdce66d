#include "nn/cuda/kernels/reduction.h"
#include "nn/cuda/kernels/tools.h"

typedef struct {
    double total;
    int winner;
} reduced;

FL_DEVICE int box_size(fl_box_sides box) {
    return box.channels * box.height * box.width;
}

/* Value `index` of an output's box, counted channel by channel. */
FL_DEVICE float box_value(const fl_cuda_reduce_arguments *a, int output, int index) {
    const fl_box_sides box = a->box, out = a->output;
    const int position = output / out.channels, row = position / out.width / out.height;
    const int channel = output % out.channels + index / box.width / box.height;
    const int y = position / out.width % out.height + index / box.width % box.height;
    const int x = position % out.width + index % box.width;
    return a->input[((row * out.height * box.height + y) * out.width * box.width + x) * out.channels *
                        box.channels +
                    channel];
}

FL_DEVICE reduced reduced_value(const fl_cuda_reduce_arguments *a, int output, int index) {
    const double x = box_value(a, output, index);
    const reduced one = {a->how == FL_COMBINE_ABSOLUTE_SUM ? fabs(x)
                         : a->how == FL_COMBINE_SQUARE_SUM ? x * x
                                                           : x,
                         index};
    return one;
}

/* Of maxima the first of equals wins, or a NaN. */
FL_DEVICE reduced merge_reduced(fl_combination how, reduced a, reduced b) {
    if (how == FL_COMBINE_MAX)
        return b.total > a.total || isnan(b.total) || (b.total == a.total && b.winner < a.winner) ? b : a;
    a.total += b.total;
    return a;
}

/* No team is larger than the box. */
FL_KERNEL(fl_cuda_reduce, count) {
    FL_SHARED reduced parts[FL_THREADS];
    const int size = box_size(a->box), first = (int)block.index * (FL_THREADS / a->team);
    FL_EACH_THREAD(t) {
        const int output = first + t / a->team;
        if (output >= (int)a->count)
            continue;
        reduced part = reduced_value(a, output, t % a->team);
        for (int index = t % a->team + a->team; index < size; index += a->team)
            part = merge_reduced(a->how, part, reduced_value(a, output, index));
        parts[t] = part;
    }
    FL_EACH_THREAD(t) {
        const int output = first + t / a->team;
        if (output >= (int)a->count || t % a->team > 0)
            continue;
        reduced whole = parts[t];
        for (int mate = 1; mate < a->team; mate++)
            whole = merge_reduced(a->how, whole, parts[t + mate]);
        a->to[output] = (float)(a->how == FL_COMBINE_MEAN ? whole.total / size : whole.total);
        if (a->winners)
            a->winners[output] = whole.winner;
    }
}

FL_DEVICE float reduction_slope(const fl_cuda_reduce_arguments *a, int input, int output, int index) {
    switch (a->how) {
    case FL_COMBINE_MAX:
        return a->winners[output] == index ? 1.0F : 0.0F;
    case FL_COMBINE_MEAN:
        return 1 / (float)box_size(a->box);
    case FL_COMBINE_ABSOLUTE_SUM:
        return fl_sign(a->input[input]);
    case FL_COMBINE_SQUARE_SUM:
        return 2 * a->input[input];
    default:
        return 1;
    }
}

FL_KERNEL(fl_cuda_reduce_back, count) {
    const fl_box_sides box = a->box, out = a->output;
    const int channels = out.channels * box.channels, height = out.height * box.height,
              width = out.width * box.width;
    FL_EACH_THREAD(t) {
        if (fl_thread_number(block, t) >= a->count)
            continue;
        const int i = (int)fl_thread_number(block, t), channel = i % channels, position = i / channels;
        const int row = position / width / height, y = position / width % height, x = position % width;
        const int output = ((row * out.height + y % out.height) * out.width + x % out.width) * out.channels +
                           channel % out.channels;
        const int index = (channel % box.channels * box.height + y % box.height) * box.width + x % box.width;
        fl_put_or_add(a->to + i, reduction_slope(a, i, output, index) * a->gradient[output], a->adds);
    }
}
