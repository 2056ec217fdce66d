#include "nn/cuda/kernels/pooling.h"
#include "nn/cuda/kernels/tools.h"

FL_DEVICE uint32_t window_corner(const fl_pooling *p, uint32_t i) {
    const uint32_t across = p->width / p->side, down = p->height / p->side, position = i / p->channels;
    const uint32_t row = position / across / down * p->height + position / across % down * p->side;
    return (row * p->width + position % across * p->side) * p->channels + i % p->channels;
}

/* The first of equals wins, or a NaN. */
FL_KERNEL(fl_cuda_pool, pooling) {
    const fl_pooling *p = &a->pooling;
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t);
        if (i >= p->count)
            continue;
        const float *window = a->from + window_corner(p, i);
        const float bias = a->bias ? a->bias[i % p->channels] : 0;
        float largest = 0;
        uint32_t winner = FL_NO_WINNER;
        for (uint32_t y = 0; y < p->side; y++) {
            for (uint32_t x = 0; x < p->side; x++) {
                const float value = window[(y * p->width + x) * p->channels] + bias;
                if (value > largest || isnan(value)) {
                    largest = value;
                    winner = y * p->side + x;
                }
            }
        }
        a->to[i] = largest;
        a->winners[i] = (uint8_t)winner;
    }
}

FL_KERNEL(fl_cuda_unpool, pooling) {
    const fl_pooling *p = &a->pooling;
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t);
        if (i >= p->count)
            continue;
        float *window = a->to + window_corner(p, i);
        const float gradient = a->from[i];
        const uint32_t winner = a->winners[i];
        for (uint32_t y = 0; y < p->side; y++)
            for (uint32_t x = 0; x < p->side; x++)
                window[(y * p->width + x) * p->channels] = y * p->side + x == winner ? gradient : 0;
    }
}
