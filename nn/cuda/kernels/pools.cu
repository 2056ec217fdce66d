#include "nn/cuda/kernels/pools.h"
#include "nn/cuda/kernels/windows.h"

FL_DEVICE int count_averaged(fl_side side, int place, bool counts_padding) {
    return counts_padding ? fl_least(side.kernel, side.cells + side.after - fl_window_start(side, place))
                          : fl_window_end(side, place) - fl_window_begin(side, place);
}

FL_DEVICE float pool_divisor(const fl_cuda_slide_pool_arguments *a, int row, int column) {
    return (float)(count_averaged(a->sides.down, row, a->counts_padding) *
                   count_averaged(a->sides.across, column, a->counts_padding));
}

/* These two take one channel of a picture. The first of equals wins, or a NaN. */
FL_DEVICE int find_pool_winner(const fl_cuda_slide_pool_arguments *a, const float *channel, int row,
                               int column) {
    const fl_side down = a->sides.down, across = a->sides.across;
    int winner = fl_window_begin(down, row) * across.cells + fl_window_begin(across, column);
    float largest = -INFINITY;
    for (int y = fl_window_begin(down, row); y < fl_window_end(down, row); y++) {
        for (int x = fl_window_begin(across, column); x < fl_window_end(across, column); x++) {
            const float value = channel[(y * across.cells + x) * a->channels];
            if (value > largest || isnan(value)) {
                largest = value;
                winner = y * across.cells + x;
            }
        }
    }
    return winner;
}

/* Each line is summed apart, which keeps a large window's rounding small. */
FL_DEVICE float sum_window(const fl_cuda_slide_pool_arguments *a, const float *channel, int row, int column) {
    const fl_side down = a->sides.down, across = a->sides.across;
    float sum = 0;
    for (int y = fl_window_begin(down, row); y < fl_window_end(down, row); y++) {
        float line = 0;
        for (int x = fl_window_begin(across, column); x < fl_window_end(across, column); x++)
            line += channel[(y * across.cells + x) * a->channels];
        sum += line;
    }
    return sum;
}

FL_KERNEL(fl_cuda_slide_pool, sides) {
    const fl_side down = a->sides.down, across = a->sides.across;
    FL_EACH_THREAD(t) {
        if (fl_thread_number(block, t) >= a->count)
            continue;
        const int i = (int)fl_thread_number(block, t), position = i / a->channels;
        const int row = position / across.places % down.places, column = position % across.places;
        const int picture = position / across.places / down.places;
        const float *channel = a->from + picture * down.cells * across.cells * a->channels + i % a->channels;
        if (a->winners) {
            const int winner = find_pool_winner(a, channel, row, column);
            a->winners[i] = winner;
            a->to[i] = channel[winner * a->channels];
        } else {
            a->to[i] = sum_window(a, channel, row, column) / pool_divisor(a, row, column);
        }
    }
}

FL_KERNEL(fl_cuda_slide_pool_back, sides) {
    const fl_side down = a->sides.down, across = a->sides.across;
    FL_EACH_THREAD(t) {
        if (fl_thread_number(block, t) >= a->count)
            continue;
        const int i = (int)fl_thread_number(block, t), cell = i / a->channels;
        const int picture = cell / across.cells / down.cells, y = cell / across.cells % down.cells,
                  x = cell % across.cells;
        float sum = 0;
        FL_EACH_WINDOW_OVER(row, down, y) {
            FL_EACH_WINDOW_OVER(column, across, x) {
                const int at =
                    ((picture * down.places + row) * across.places + column) * a->channels + i % a->channels;
                if (!a->winners)
                    sum += a->from[at] / pool_divisor(a, row, column);
                else if (a->winners[at] == y * across.cells + x)
                    sum += a->from[at];
            }
        }
        fl_put_or_add(a->to + i, sum, a->adds);
    }
}
