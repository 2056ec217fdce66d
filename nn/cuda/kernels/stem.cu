#include "nn/cuda/kernels/stem.h"
#include "nn/cuda/kernels/tools.h"

typedef struct {
    int image, top, rows; /* pooled rows */
    int first, count;     /* its pooled positions */
    int pitch;            /* of its padded input, in values */
} stem_band;

FL_DEVICE stem_band band_of(const fl_stem *s, fl_block block) {
    stem_band band;
    band.image = (int)block.index / s->bands;
    band.top = (int)block.index % s->bands * s->band;
    band.rows = fl_least(s->band, s->down - band.top);
    band.first = (band.image * s->down + band.top) * s->across;
    band.count = band.rows * s->across;
    band.pitch = (s->width + 2 * s->padding) * s->channels;
    return band;
}

FL_DEVICE void load_band(const fl_stem *s, stem_band band, const float *input, float *padded, int thread) {
    const int row_size = s->width * s->channels;
    for (int i = thread; i < (band.rows * s->side + s->kernel - 1) * band.pitch; i += FL_THREADS) {
        const int y = band.top * s->side + i / band.pitch - s->padding;
        const int x = i % band.pitch - s->padding * s->channels;
        const bool is_inside = y >= 0 && y < s->height && x >= 0 && x < row_size;
        padded[i] = is_inside ? input[(band.image * s->height + y) * row_size + x] : 0;
    }
}

/* Where, in the padded input, the patch begins that a place in a pooled position's window reads. */
FL_DEVICE int patch_of(const fl_stem *s, stem_band band, int position, int place) {
    const int y = position / s->across * s->side + place / s->side;
    return y * band.pitch + (position % s->across * s->side + place % s->side) * s->channels;
}

enum { PLACES_AT_ONCE = 4 };

/* `weights` is a pack of outputs' first tap, and the next tap is `packs` further on. */
FL_DEVICE void convolve_places(const fl_stem *s, stem_band band, const float *padded, const fl_pack *weights,
                               int packs, const int *patches, fl_pack *sums) {
    const int width = FL_WIDE;
    for (int y = 0; y < s->kernel; y++) {
        for (int x = 0; x < s->kernel * s->channels; x++, weights += packs) {
            const fl_pack tap = *weights;
            FL_UNROLL
            for (int i = 0; i < PLACES_AT_ONCE; i++) {
                const float value = padded[patches[i] + y * band.pitch + x];
                FL_EACH_OF_PACK(k) sums[i].at[k] += value * tap.at[k];
            }
        }
    }
}

FL_DEVICE void pool_window(const fl_cuda_stem_arguments *a, stem_band band, const float *padded,
                           const fl_pack *weights, int packs, int item) {
    const fl_stem *s = &a->stem;
    const int width = FL_WIDE, places = s->side * s->side, position = item / packs;
    const int channel = item % packs * FL_WIDE;
    fl_pack bias, largest = fl_pack_of(0);
    int winners[FL_WIDE];
    FL_EACH_OF_PACK(k) {
        bias.at[k] = a->bias && channel + k < s->outputs ? a->bias[channel + k] : 0;
        winners[k] = FL_NO_WINNER;
    }
    for (int first = 0; first < places; first += PLACES_AT_ONCE) {
        int patches[PLACES_AT_ONCE];
        fl_pack sums[PLACES_AT_ONCE];
        FL_UNROLL
        for (int i = 0; i < PLACES_AT_ONCE; i++) {
            patches[i] = patch_of(s, band, position, fl_least(first + i, places - 1));
            sums[i] = bias;
        }
        convolve_places(s, band, padded, weights + item % packs, packs, patches, sums);
        FL_UNROLL
        for (int i = 0; i < PLACES_AT_ONCE; i++) {
            FL_EACH_OF_PACK(k) {
                if (sums[i].at[k] > largest.at[k] || isnan(sums[i].at[k])) {
                    largest.at[k] = sums[i].at[k];
                    winners[k] = fl_least(first + i, places - 1);
                }
            }
        }
    }
    FL_EACH_OF_PACK(k) {
        if (channel + k < s->outputs) {
            a->output[(band.first + position) * s->outputs + channel + k] = largest.at[k];
            a->winners[(band.first + position) * s->outputs + channel + k] = (uint8_t)winners[k];
        }
    }
}

FL_KERNEL(fl_cuda_stem, stem) {
    FL_SHARED float padded[FL_STEM_ROOM];
    FL_SHARED fl_pack weights[FL_STEM_ROOM / FL_WIDE]; /* taps x packs of outputs */
    const fl_stem *s = &a->stem;
    const stem_band band = band_of(s, block);
    const int taps = s->kernel * s->kernel * s->channels, packs = (s->outputs + FL_WIDE - 1) / FL_WIDE;
    FL_EACH_THREAD(t) {
        load_band(s, band, a->input, padded, t);
        for (int i = t; i < taps * packs * FL_WIDE; i += FL_THREADS) {
            const int output = i / taps;
            weights[i % taps * packs + output / FL_WIDE].at[output % FL_WIDE] =
                output < s->outputs ? a->weights[i] : 0;
        }
    }
    FL_EACH_THREAD(t) {
        for (int item = t; item < band.count * packs; item += FL_THREADS)
            pool_window(a, band, padded, weights, packs, item);
    }
}

typedef struct {
    alignas(8) float gradient;
    int patch;
} stem_winner;

FL_KERNEL(fl_cuda_stem_back, stem) {
    FL_SHARED float padded[FL_STEM_ROOM];
    FL_SHARED stem_winner winners[FL_STEM_ROOM];
    const fl_stem *s = &a->stem;
    const stem_band band = band_of(s, block);
    const int row_taps = s->kernel * s->channels, taps = s->kernel * row_taps;
    FL_EACH_THREAD(t) {
        load_band(s, band, a->input, padded, t);
        for (int i = t; i < band.count * s->outputs; i += FL_THREADS) {
            const int place = a->winners[band.first * s->outputs + i];
            const float gradient = a->gradient[band.first * s->outputs + i];
            winners[i].gradient = place == FL_NO_WINNER ? 0 : gradient;
            winners[i].patch = patch_of(s, band, i / s->outputs, place == FL_NO_WINNER ? 0 : place);
        }
    }
    FL_EACH_THREAD(t) {
        for (int i = t; i < a->pitch; i += FL_THREADS) {
            float sum = 0;
            if (i < s->outputs * taps) {
                const float *tap = padded + i % taps / row_taps * band.pitch + i % row_taps;
                FL_UNROLL_BY_8
                for (int position = 0; position < band.count; position++) {
                    const stem_winner winner = winners[position * s->outputs + i / taps];
                    sum += winner.gradient * tap[winner.patch];
                }
            } else if (i >= a->bias_offset) {
                for (int position = 0; position < band.count; position++)
                    sum += winners[position * s->outputs + i - a->bias_offset].gradient;
            }
            a->sums[block.index * a->pitch + i] = sum;
        }
    }
}
