#include "scoring/histogram.h"

#include <math.h>
#include <stdlib.h>

/* The logits of scores from 0.02 to the last float below 1. Those outside fall in the end bins. */
#define TOP_LOGIT 16.0
#define LOGIT_RANGE 20.0

static uint32_t bin_of(float score, uint32_t bins) {
    const double logit = score >= 1 ? TOP_LOGIT : score > 0 ? log(score / (1.0 - score)) : -LOGIT_RANGE;
    return (uint32_t)fmin(fmax((TOP_LOGIT - logit) / LOGIT_RANGE * bins, 0), bins - 1);
}

/* Only the order of scores matters, so a pooled rank's is the logit in the middle of its bin. */
static float middle_of(uint32_t bin, uint32_t bins) {
    return (float)(TOP_LOGIT - (bin + 0.5) / bins * LOGIT_RANGE);
}

/* Writing. */

typedef struct {
    fl_histogram histogram; /* has room for a number in each byte of the limit */
    size_t bytes;
} writer;

static void put(writer *out, uint64_t number) {
    out->bytes += number > UINT32_MAX ? FL_HISTOGRAM_MAX_BYTES : 1;
    for (uint64_t rest = number >> 7; rest > 0; rest >>= 7)
        out->bytes++;
    if (out->bytes <= FL_HISTOGRAM_MAX_BYTES)
        out->histogram.numbers[out->histogram.count++] = (uint32_t)number;
}

static void put_counts(writer *out, const uint32_t counts[FL_OVERLAPS]) {
    size_t listed = FL_OVERLAPS;
    while (listed > 0 && counts[listed - 1] == 0)
        listed--;
    put(out, listed);
    for (size_t level = 0; level < listed; level++)
        put(out, counts[level]);
}

static uint64_t cell_of(const fl_rank *rank, uint32_t bins) {
    return (uint64_t)rank->label * bins + bin_of(rank->score, bins);
}

static bool fits(writer *out, const fl_ranking *ranking, uint32_t bins) {
    out->histogram.count = out->bytes = 0;
    put(out, ranking->pictures);
    put(out, bins);
    for (size_t label = 0; label < ranking->classes; label++)
        put(out, ranking->objects[label]);
    uint64_t next_cell = 0;
    for (size_t i = 0; i < ranking->count && out->bytes <= FL_HISTOGRAM_MAX_BYTES;) {
        const uint64_t cell = cell_of(&ranking->ranks[i], bins);
        fl_rank total = {0};
        for (; i < ranking->count && cell_of(&ranking->ranks[i], bins) == cell; i++)
            if (!fl_rank_absorb(&total, &ranking->ranks[i]))
                return false;
        put(out, cell - next_cell);
        put(out, total.count);
        put_counts(out, total.hits);
        put_counts(out, total.excused);
        next_cell = cell + 1;
    }
    return out->bytes <= FL_HISTOGRAM_MAX_BYTES;
}

fl_status fl_histogram_make(fl_ranking *ranking, fl_histogram *histogram, fl_error *error) {
    writer out = {.histogram.numbers = malloc(FL_HISTOGRAM_MAX_BYTES * sizeof(uint32_t))};
    if (!out.histogram.numbers)
        return FL_NO_MEMORY(error);
    fl_ranking_sort(ranking);
    uint32_t bins = FL_HISTOGRAM_MAX_BINS;
    while (bins > 0 && !fits(&out, ranking, bins))
        bins /= 2;
    *histogram = (fl_histogram){out.histogram.numbers, bins > 0 ? out.histogram.count : 0};
    return FL_OK;
}

/* Reading. */

typedef struct {
    fl_histogram histogram;
    size_t at;
    bool broken;
} reader;

static uint32_t take(reader *in) {
    in->broken |= in->at == in->histogram.count;
    return in->broken ? 0 : in->histogram.numbers[in->at++];
}

static void take_counts(reader *in, uint32_t counts[FL_OVERLAPS]) {
    const uint32_t listed = take(in);
    in->broken |= listed > FL_OVERLAPS;
    for (uint32_t level = 0; !in->broken && level < listed; level++)
        counts[level] = take(in);
}

static fl_status add_cells(fl_ranking *pooled, reader *in, uint32_t bins, fl_error *error) {
    for (uint64_t cell = 0; !in->broken && in->at < in->histogram.count; cell++) {
        cell += take(in);
        in->broken |= cell / bins >= pooled->classes;
        fl_rank rank = {.label = in->broken ? 0 : (int32_t)(cell / bins),
                        .score = middle_of((uint32_t)(cell % bins), bins)};
        rank.count = take(in);
        take_counts(in, rank.hits);
        take_counts(in, rank.excused);
        for (int level = 0; level < FL_OVERLAPS; level++)
            in->broken |= (uint64_t)rank.hits[level] + rank.excused[level] > rank.count;
        FL_TRY(fl_ranking_add(pooled, rank, error));
    }
    return in->broken ? FL_REJECT(error, "its score histogram is malformed") : FL_OK;
}

fl_status fl_histogram_pool(fl_ranking *pooled, fl_histogram histogram, fl_error *error) {
    reader in = {.histogram = histogram};
    const uint32_t pictures = take(&in), bins = take(&in);
    const size_t objects_at = in.at, before = pooled->count;
    for (size_t label = 0; !in.broken && label < pooled->classes; label++)
        take(&in);
    in.broken |= pictures == 0 || bins == 0 || bins > FL_HISTOGRAM_MAX_BINS || (bins & (bins - 1)) != 0;
    const fl_status status = add_cells(pooled, &in, bins, error);
    if (status != FL_OK) {
        pooled->count = before;
        return status;
    }
    pooled->pictures += pictures;
    for (size_t label = 0; label < pooled->classes; label++)
        pooled->objects[label] += histogram.numbers[objects_at + label];
    pooled->binned = true;
    if (pooled->count > 2 * pooled->sorted) /* so that memory follows the bins, and not the sites */
        fl_ranking_sort(pooled);
    return FL_OK;
}
