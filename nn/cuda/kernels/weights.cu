#include "nn/cuda/kernels/tools.h"
#include "nn/cuda/kernels/weights.h"

FL_DEVICE const fl_placement *placement_at(const fl_cuda_arrange_arguments *a, int64_t index) {
    uint32_t low = 0, high = a->tensors;
    while (high - low > 1) {
        const uint32_t middle = (low + high) / 2;
        if (a->placements[middle].offset <= index)
            low = middle;
        else
            high = middle;
    }
    return &a->placements[low];
}

FL_KERNEL(fl_cuda_arrange, first) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t);
        if (i >= a->count)
            continue;
        const fl_placement *placement = placement_at(a, a->first + i);
        int64_t index = a->first + i - placement->offset;
        if (placement->area > 1) {
            const int32_t within = (int32_t)(index % (placement->channels * placement->area));
            index += within % placement->area * placement->channels + within / placement->area - within;
        }
        if (a->to_plane)
            a->plane[placement->device_offset + index] = a->flat[i];
        else
            a->flat[i] = a->plane[placement->device_offset + index];
    }
}

/* A thread shares its piece with `threads` in all, among which it is number `rank`. */
typedef struct {
    fl_piece piece;
    int rank, threads;
    bool unused; /* its gradient is zero */
} sweep_share;

FL_DEVICE sweep_share share_of_sweep(const fl_sweep *sweep, fl_block block, int thread) {
    sweep_share share = {{0, 0, 0, 0, 0, false}, thread, FL_THREADS, false};
    if (block.index < sweep->piece_count) {
        share.piece = sweep->pieces[block.index];
        return share;
    }
    share.threads = FL_THREADS / FL_ROWS_IN_BLOCK;
    share.rank = thread % share.threads;
    int64_t row = (block.index - sweep->piece_count) * FL_ROWS_IN_BLOCK + thread / share.threads;
    for (int table = 0; table < sweep->table_count; row -= sweep->tables[table++].count) {
        const fl_row_list *list = &sweep->tables[table];
        if (row >= list->count)
            continue;
        if (list->rows[row] >= 0) {
            share.piece = list->first_row;
            share.piece.offset += (int64_t)list->rows[row] * share.piece.count;
            share.unused = row >= list->used;
        }
        break;
    }
    return share;
}

FL_KERNEL(fl_cuda_sum_squares, sweep.piece_count) {
    FL_SHARED double sums[FL_THREADS];
    FL_EACH_THREAD(t) {
        const sweep_share share = share_of_sweep(&a->sweep, block, t);
        double sum = 0;
        for (int i = share.rank; !share.unused && i < share.piece.count; i += share.threads) {
            const double value = a->gradient[share.piece.offset + i];
            sum += value * value;
        }
        sums[t] = sum;
    }
    const double sum = fl_block_sum(block, sums);
    FL_EACH_THREAD(t) {
        if (t == 0)
            a->sums[block.index] = sum;
    }
}

/* As torch.nn.utils.clip_grad_norm_. A norm of NaN spreads to every weight. */
FL_KERNEL(fl_cuda_find_clip, count) {
    FL_SHARED double sums[FL_THREADS];
    FL_EACH_THREAD(t) {
        double sum = 0;
        for (int64_t i = t; i < a->count; i += FL_THREADS)
            sum += a->sums[i];
        sums[t] = sum;
    }
    const double scale = a->max_norm / (sqrt(fl_block_sum(block, sums)) + 1e-6);
    FL_EACH_THREAD(t) {
        if (t == 0)
            *a->scale = scale >= 1 ? 1 : (float)scale;
    }
}

/* Moves a running mean of squares, and returns it. */
FL_DEVICE float follow_square(const fl_update *update, float value, float *mean) {
    *mean = update->beta2 * *mean + update->gain2 * value * value;
    return *mean;
}

/* Moves the moments, and returns what the rate multiplies. */
FL_DEVICE float follow_rule(const fl_update *update, float gradient, float *first, float *second) {
    switch (update->rule) {
    case FL_RULE_MOMENTUM:
        *first = update->beta1 * *first + gradient;
        return *first;
    case FL_RULE_NESTEROV:
        *first = update->beta1 * *first + gradient;
        return gradient + update->beta1 * *first;
    case FL_RULE_ADAGRAD:
        *first += gradient * gradient;
        return gradient / (sqrtf(*first + update->accumulator) + update->epsilon);
    case FL_RULE_ADAM:
        *first += update->gain1 * (gradient - *first);
        return *first /
               (sqrtf(follow_square(update, gradient, second)) * update->correction + update->epsilon);
    case FL_RULE_ADADELTA: {
        const float step = gradient * sqrtf(*second + update->epsilon) /
                           sqrtf(follow_square(update, gradient, first) + update->epsilon);
        follow_square(update, step, second);
        return step;
    }
    case FL_RULE_RMSPROP:
        return gradient / (sqrtf(follow_square(update, gradient, first)) + update->epsilon);
    case FL_RULE_RMSPROP_MOMENTUM:
        *second = update->beta1 * *second +
                  gradient / (sqrtf(follow_square(update, gradient, first)) + update->epsilon);
        return *second;
    default:
        return gradient;
    }
}

/* Clips a gradient by its value, which leaves NaN, and adds the decay and the penalties. */
FL_DEVICE float regularise(const fl_update *update, fl_piece piece, float gradient, float weight) {
    if (update->limit > 0 && fabsf(gradient) > update->limit)
        gradient = copysignf(update->limit, gradient);
    return gradient + (update->weight_decay + piece.l2) * weight + piece.l1 * fl_sign(weight);
}

FL_DEVICE void update_share(const fl_cuda_update_arguments *a, sweep_share share, int width) {
    const fl_update update = *a->update;
    const float rate = update.rate * share.piece.multiplier, scale = a->scale ? *a->scale : 1;
    const float *gradients = share.unused ? NULL : a->gradient;
    const float *anchors = share.piece.transformed ? a->anchor : NULL;
    const float *offsets = share.piece.transformed ? a->offsets : NULL;
    for (int i = share.rank * width; i < share.piece.count; i += share.threads * width) {
        const int64_t at = share.piece.offset + i;
        const fl_pack gradient = fl_load_or(gradients, at, 0, width);
        const fl_pack anchor = fl_load_or(anchors, at, 0, width), offset = fl_load_or(offsets, at, 0, width);
        fl_pack weights = fl_load(a->weights + at, width);
        fl_pack first = fl_load_or(a->first, at, 0, width), second = fl_load_or(a->second, at, 0, width);
        FL_EACH_OF_PACK(k) {
            float slope = regularise(&update, share.piece, gradient.at[k] * scale, weights.at[k]);
            if (share.piece.transformed)
                slope += update.pull * (weights.at[k] - anchor.at[k]) + offset.at[k];
            weights.at[k] -= rate * follow_rule(&update, slope, &first.at[k], &second.at[k]);
        }
        fl_store(a->weights + at, weights, width);
        if (a->first)
            fl_store(a->first + at, first, width);
        if (a->second)
            fl_store(a->second + at, second, width);
    }
}

FL_KERNEL(fl_cuda_update, sweep.piece_count) {
    FL_EACH_THREAD(t) {
        const sweep_share share = share_of_sweep(&a->sweep, block, t);
        if ((share.piece.offset | share.piece.count) % FL_WIDE)
            update_share(a, share, 1);
        else
            update_share(a, share, FL_WIDE);
    }
}
