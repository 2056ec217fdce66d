#include "nn/cuda/kernels/moves.h"
#include "nn/cuda/kernels/tools.h"

FL_KERNEL(fl_cuda_transpose, count) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t), size = a->height * a->width;
        if (i >= a->count)
            continue;
        const uint32_t matrix = i / size, within = i % a->height * a->width + i % size / a->height;
        a->to[i] = a->from ? a->from[matrix * size + within]
                           : (float)a->pixels[(uint64_t)a->indices[matrix] * size + within] / 255;
    }
}

FL_KERNEL(fl_cuda_gather, count) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t), row = i / a->width;
        if (i >= a->count)
            continue;
        const int64_t source = a->rows ? (int64_t)a->rows[row] : (int64_t)row;
        const float value = source < 0 ? 0 : a->from[source * a->width + i % a->width];
        fl_put_or_add(a->to + i, a->offsets ? value - a->offsets[row] : value, a->adds);
    }
}

FL_KERNEL(fl_cuda_scatter, count) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t), row = i / a->width, column = i % a->width;
        if (i >= a->count || (a->links && !a->links[row].is_first))
            continue;
        float sum = a->from[i];
        for (int32_t next = a->links ? a->links[row].next : -1; next >= 0; next = a->links[next].next)
            sum += a->from[(uint32_t)next * a->width + column];
        fl_put_or_add(a->to + (int64_t)a->rows[row] * a->width + column, sum, a->links && a->links[row].adds);
    }
}

FL_KERNEL(fl_cuda_splice, count) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t), run = i / a->length, within = i % a->length;
        if (i < a->count)
            fl_put_or_add(a->to + run * a->to_pitch + within, a->from[run * a->from_pitch + within], a->adds);
    }
}

FL_KERNEL(fl_cuda_reshape, count) {
    const uint32_t area = a->size / a->channels, from_area = a->size / a->from_channels;
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t), within = i % a->size;
        if (i >= a->count)
            continue;
        const uint32_t index = within % a->channels * area + within / a->channels;
        const uint32_t source = index % from_area * a->from_channels + index / from_area;
        fl_put_or_add(a->to + i, a->from[i - within + source], a->adds);
    }
}

/* A mask counts a row's values channel by channel. */
FL_KERNEL(fl_cuda_drop, count) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t), position = i / a->channels;
        if (i >= a->count)
            continue;
        const fl_mask mask = a->masks[position / a->area];
        const bool keeps = fl_mask_keeps(mask, i % a->channels * a->area + position % a->area);
        fl_put_or_add(a->to + i, a->from[i] * (keeps ? mask.scale : 0), a->adds);
    }
}

/* The first of `large` rows that reads row `row` of `small`, or a later one. */
FL_DEVICE uint32_t first_reader(uint32_t row, uint32_t small, uint32_t large) {
    return (row * large + small - 1) / small;
}

FL_KERNEL(fl_cuda_shrink, count) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t), position = i / a->channels;
        if (i >= a->count)
            continue;
        const uint32_t x = position % a->width, y = position / a->width % a->height;
        const uint32_t first_row = position / a->width / a->height * a->from_height;
        const uint32_t left = first_reader(x, a->width, a->from_width);
        const uint32_t right = first_reader(x + 1, a->width, a->from_width);
        const uint32_t bottom = first_reader(y + 1, a->height, a->from_height);
        float sum = 0;
        for (uint32_t row = first_reader(y, a->height, a->from_height); row < bottom; row++)
            for (uint32_t column = left; column < right; column++)
                sum += a->from[((first_row + row) * a->from_width + column) * a->channels + i % a->channels];
        fl_put_or_add(a->to + i, sum, a->adds);
    }
}
