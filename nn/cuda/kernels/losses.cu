#include "nn/cuda/kernels/losses.h"
#include "nn/cuda/kernels/tools.h"

typedef struct {
    const float *logits;
    int target;
    float own; /* the target's logit */
} softmax_row;

FL_DEVICE bool competes(const fl_cuda_softmax_loss_arguments *a, softmax_row row, int column) {
    return column < a->shared || column == row.target;
}

/* A row has few threads, so each keeps several loads in flight. */
enum { PACKS_AT_ONCE = 4 };
#define EACH_PACK(i) FL_EACH_BELOW(i, PACKS_AT_ONCE)

/* A thread's next logits. Those that do not compete, or lie past the row's end, are minus infinity. */
FL_DEVICE void load_packs(const fl_cuda_softmax_loss_arguments *a, softmax_row row, int first, fl_pack *packs,
                          int width) {
    EACH_PACK(i) {
        const int column = first + i * FL_THREADS * width, within = column < a->pitch ? column : first;
        const fl_pack bias = fl_load_or(a->bias, within, 0, width),
                      pack = fl_load(row.logits + within, width);
        FL_EACH_OF_PACK(k)
        packs[i].at[k] = competes(a, row, column + k) ? pack.at[k] + bias.at[k] : -INFINITY;
    }
}

FL_DEVICE bool outranks(const fl_cuda_softmax_loss_arguments *a, softmax_row row, int column, float logit) {
    if (column == row.target || !competes(a, row, column))
        return false;
    return a->judgement == FL_JUDGE_FIRST && column > row.target ? logit > row.own : !(logit < row.own);
}

/* One thread's columns, in one pass: their odds are summed relative to the largest logit so far. */
FL_DEVICE void survey(const fl_cuda_softmax_loss_arguments *a, softmax_row row, int thread, float *largest,
                      double *odds, double *rivals, int width) {
    float top = row.own, sum = 0;
    int ahead = 0;
    for (int first = thread * width; first < a->pitch; first += PACKS_AT_ONCE * FL_THREADS * width) {
        fl_pack packs[PACKS_AT_ONCE];
        load_packs(a, row, first, packs, width);
        const float before = top;
        EACH_PACK(i) FL_EACH_OF_PACK(k) top = fmaxf(top, packs[i].at[k]);
        if (top > before)
            sum *= expf(before - top);
        EACH_PACK(i) FL_EACH_OF_PACK(k) sum += packs[i].at[k] == -INFINITY ? 0 : expf(packs[i].at[k] - top);
        if (a->judgement != FL_JUDGE_NOTHING)
            EACH_PACK(i)
        FL_EACH_OF_PACK(k) ahead += outranks(a, row, first + i * FL_THREADS * width + k, packs[i].at[k]);
    }
    *largest = top;
    *odds = sum;
    *rivals = ahead;
}

FL_DEVICE void tally_row(const fl_cuda_softmax_loss_arguments *a, fl_tally *tally, double loss, double rank) {
    const double cutoff = a->judgement == FL_JUDGE_RANK ? FL_RANK_CUTOFF : 1;
    tally->losses[a->part] += loss * a->weight;
    if (a->judgement == FL_JUDGE_NOTHING || isnan(loss))
        return;
    if (rank <= a->top_k)
        tally->in_top_k += 1;
    if (rank > cutoff)
        return;
    tally->correct += 1;
    if (a->judgement == FL_JUDGE_RANK)
        tally->reciprocal_ranks += 1 / rank;
}

typedef struct {
    float tops[FL_THREADS], spoilt_tops[FL_THREADS];
    double odds[FL_THREADS], rivals[FL_THREADS];
} softmax_room;

FL_DEVICE void softmax_block(const fl_cuda_softmax_loss_arguments *a, fl_block block, softmax_room *room,
                             int width) {
    softmax_row row;
    row.logits = a->logits + block.index * a->pitch;
    row.target = a->targets[block.index];
    row.own = row.logits[row.target] + (a->bias ? a->bias[row.target] : 0);
    FL_EACH_THREAD(t) {
        survey(a, row, t, &room->tops[t], &room->odds[t], &room->rivals[t], width);
        room->spoilt_tops[t] = room->tops[t];
    }
    const float top = fl_block_max(block, room->spoilt_tops);
    FL_EACH_THREAD(t) {
        room->odds[t] *= expf(room->tops[t] - top);
    }
    const double sum = fl_block_sum(block, room->odds);
    const double rank = a->judgement == FL_JUDGE_NOTHING ? 0 : 1 + fl_block_sum(block, room->rivals);
    const float inverse = 1 / (float)sum;
    FL_EACH_THREAD(t) {
        for (int first = t * width; a->gradient && first < a->pitch;
             first += PACKS_AT_ONCE * FL_THREADS * width) {
            fl_pack packs[PACKS_AT_ONCE];
            load_packs(a, row, first, packs, width);
            EACH_PACK(i) {
                const int column = first + i * FL_THREADS * width;
                FL_EACH_OF_PACK(k) {
                    packs[i].at[k] =
                        (expf(packs[i].at[k] - top) * inverse - (float)(column + k == row.target)) * a->scale;
                }
                if (column < a->pitch)
                    fl_store(a->gradient + block.index * a->pitch + column, packs[i], width);
            }
        }
        if (t == FL_THREADS - 1)
            tally_row(a, &a->tallies[block.index], log(sum) + ((double)top - row.own), rank);
    }
}

FL_KERNEL(fl_cuda_softmax_loss, shared) {
    FL_SHARED softmax_room room;
    if (a->pitch % FL_WIDE)
        softmax_block(a, block, &room, 1);
    else
        softmax_block(a, block, &room, FL_WIDE);
}

/* The first of the largest values met. */
typedef struct {
    float value;
    int column;
} leader;

FL_DEVICE void challenge(leader *best, float value, int column) {
    if (value > best->value || (value == best->value && column < best->column)) {
        best->value = value;
        best->column = column;
    }
}

typedef struct {
    double losses[FL_THREADS], errors[FL_THREADS];
    leader logits[FL_THREADS], wanted[FL_THREADS];
} target_room;

FL_DEVICE void judge_targets(const fl_cuda_target_loss_arguments *a, int64_t first, target_room *room,
                             int thread) {
    leader logit = {-INFINITY, thread}, most_wanted = logit;
    double loss = 0, errors = 0;
    for (int i = thread; i < a->size; i += FL_THREADS) {
        const float x = a->logits[first + i], wanted = a->wanted[first + i];
        const double miss = (double)x - wanted;
        loss += a->squares ? miss * miss : (x < 0 ? 0 : x) - (double)x * wanted + log1pf(expf(-fabsf(x)));
        errors += a->squares ? fabs(miss) : 0;
        if (a->gradient)
            a->gradient[first + i] =
                a->scale / (float)a->size * (a->squares ? 2 * (float)miss : fl_sigmoid(x) - wanted);
        challenge(&logit, x, i);
        challenge(&most_wanted, wanted, i);
    }
    room->losses[thread] = loss;
    room->errors[thread] = errors;
    room->logits[thread] = logit;
    room->wanted[thread] = most_wanted;
}

/* As fl_totals says of a correct sample. */
FL_DEVICE bool meets_targets(const fl_cuda_target_loss_arguments *a, const target_room *room) {
    leader logit = room->logits[0], wanted = room->wanted[0];
    if (a->size == 1)
        return !a->squares && (logit.value > 0) == (wanted.value > 0.5F);
    for (int i = 1; i < fl_least(a->size, FL_THREADS); i++) {
        challenge(&logit, room->logits[i].value, room->logits[i].column);
        challenge(&wanted, room->wanted[i].value, room->wanted[i].column);
    }
    return logit.column == wanted.column;
}

FL_KERNEL(fl_cuda_target_loss, size) {
    FL_SHARED target_room room;
    FL_EACH_THREAD(t) {
        judge_targets(a, block.index * a->size, &room, t);
    }
    const double loss = fl_block_sum(block, room.losses), errors = fl_block_sum(block, room.errors);
    FL_EACH_THREAD(t) {
        if (t > 0)
            continue;
        fl_tally *tally = &a->tallies[block.index];
        tally->losses[0] += loss / a->size;
        tally->absolute_error += errors / a->size;
        if (!isnan(loss) && meets_targets(a, &room))
            tally->correct += 1;
    }
}

/* Returns the box loss, and adds its gradient times `scale` to `gradient` unless that is NULL. */
FL_DEVICE double judge_box(const float *deltas, const float *targets, float scale, float *gradient) {
    double loss = 0;
    for (int k = 0; k < FL_BOX_DELTAS; k++) {
        const float miss = deltas[k] - targets[k];
        const bool is_far = fabsf(miss) >= FL_BOX_LOSS_BETA;
        loss += is_far ? fabsf(miss) - FL_BOX_LOSS_BETA / 2 : miss * miss / (2 * FL_BOX_LOSS_BETA);
        if (gradient)
            gradient[k] += scale * (is_far ? copysignf(1, miss) : miss / FL_BOX_LOSS_BETA);
    }
    return loss;
}

FL_KERNEL(fl_cuda_anchor_loss, count) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t);
        if (i >= a->count)
            continue;
        const fl_anchor_sample *sample = &a->samples[i];
        const int level = sample->level, at = sample->picture * a->anchors[level] + sample->index;
        const float scale = 1 / (float)a->count, sign = sample->is_object ? -1.0F : 1.0F;
        const float against = sign * a->objectness[level][at];
        const float loss = (against > 0 ? against : 0) + log1pf(expf(-fabsf(against)));
        a->tallies[i].losses[FL_LOSS_OBJECTNESS] += a->weight * loss;
        if (a->objectness_gradients[level])
            a->objectness_gradients[level][a->has_few_objectness[level] ? a->places[i] : at] +=
                scale * sign / (1 + expf(-against));
        if (!sample->is_object)
            continue;
        const int place = a->has_few_deltas[level] ? a->places[i] : at;
        float *gradient =
            a->delta_gradients[level] ? a->delta_gradients[level] + place * FL_BOX_DELTAS : NULL;
        a->tallies[i].losses[FL_LOSS_PROPOSAL_BOX] +=
            a->weight * judge_box(a->deltas[level] + at * FL_BOX_DELTAS, sample->deltas, scale, gradient);
    }
}

FL_KERNEL(fl_cuda_box_loss, count) {
    FL_EACH_THREAD(t) {
        const uint32_t i = fl_thread_number(block, t);
        if (i >= a->count)
            continue;
        float *gradient = a->gradient ? a->gradient + i * FL_BOX_DELTAS : NULL;
        if (gradient)
            fl_store(gradient, fl_pack_of(0), FL_BOX_DELTAS);
        const fl_region *region = &a->regions[i / a->classes];
        if (region->target > 0 && i % a->classes == (uint32_t)region->target)
            a->tallies[i / a->classes].losses[FL_LOSS_BOX] +=
                a->weight * judge_box(a->deltas + i * FL_BOX_DELTAS, region->deltas, a->scale, gradient);
    }
}
