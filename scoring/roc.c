#include "scoring/roc.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* With the most dropped there are 4,096 bins, which always fit. */
enum { FEWEST_DROPPED = 12, MOST_DROPPED = 20 };

typedef struct {
    uint32_t key; /* ordered as the scores are, and 0 in the dropped bits */
    uint64_t counts[2];
} cell;

void fl_roc_free(fl_roc *roc) {
    fl_text_free(&roc->cells);
}

static cell *cells_of(const fl_roc *roc, size_t *count) {
    *count = roc->cells.size / sizeof(cell);
    return (cell *)roc->cells.data;
}

fl_status fl_roc_add(fl_roc *roc, float score, bool positive, fl_error *error) {
    uint32_t bits = 0;
    if (score != 0)
        memcpy(&bits, &score, sizeof bits);
    cell added = {bits >> 31 ? ~bits : bits | 1U << 31, {!positive, positive}};
    fl_text_add(&roc->cells, &added, sizeof added);
    roc->samples++;
    return roc->cells.failed ? FL_NO_MEMORY(error) : FL_OK;
}

static int by_key(const void *first, const void *second) {
    uint32_t keys[] = {((const cell *)first)->key, ((const cell *)second)->key};
    return (keys[0] > keys[1]) - (keys[0] < keys[1]);
}

/* Leaves one cell for each bin, in order. */
static void merge(fl_roc *roc) {
    size_t count = 0;
    cell *cells = cells_of(roc, &count);
    if (count > 0)
        qsort(cells, count, sizeof *cells, by_key);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        cells[i].key = cells[i].key >> roc->dropped_bits << roc->dropped_bits;
        if (kept == 0 || cells[kept - 1].key != cells[i].key) {
            cells[kept++] = cells[i];
        } else {
            cells[kept - 1].counts[0] += cells[i].counts[0];
            cells[kept - 1].counts[1] += cells[i].counts[1];
        }
    }
    roc->cells.size = kept * sizeof *cells;
}

double fl_roc_area(fl_roc *roc) {
    merge(roc);
    size_t count = 0;
    const cell *cells = cells_of(roc, &count);
    double negatives = 0;
    double positives = 0;
    double wins = 0;
    for (size_t i = 0; i < count; i++) {
        wins += (double)cells[i].counts[1] * (negatives + (double)cells[i].counts[0] / 2);
        negatives += (double)cells[i].counts[0];
        positives += (double)cells[i].counts[1];
    }
    return negatives > 0 && positives > 0 ? wins / (negatives * positives) : NAN;
}

/* Gives the size of the numbers as varints. */
static size_t write_numbers(const fl_roc *roc, fl_histogram *histogram) {
    size_t count = 0;
    const cell *cells = cells_of(roc, &count);
    uint32_t *next = histogram->numbers;
    *next++ = roc->dropped_bits;
    for (size_t i = 0; i < count; i++) {
        *next++ = (cells[i].key - (i > 0 ? cells[i - 1].key : 0)) >> roc->dropped_bits;
        *next++ = (uint32_t)cells[i].counts[0];
        *next++ = (uint32_t)cells[i].counts[1];
    }
    histogram->count = 1 + 3 * count;
    size_t bytes = histogram->count;
    for (size_t i = 0; i < histogram->count; i++)
        for (uint32_t rest = histogram->numbers[i] >> 7; rest > 0; rest >>= 7)
            bytes++;
    return bytes;
}

fl_status fl_roc_histogram(fl_roc *roc, fl_histogram *histogram, fl_error *error) {
    roc->dropped_bits = FL_MAX(roc->dropped_bits, FEWEST_DROPPED);
    merge(roc);
    histogram->numbers = calloc(1 + 3 * (roc->cells.size / sizeof(cell)), sizeof *histogram->numbers);
    if (!histogram->numbers)
        return FL_NO_MEMORY(error);
    while (write_numbers(roc, histogram) > FL_HISTOGRAM_MAX_BYTES && roc->dropped_bits < MOST_DROPPED) {
        roc->dropped_bits++;
        merge(roc);
    }
    return FL_OK;
}

fl_status fl_roc_pool(fl_roc *roc, fl_histogram histogram, fl_error *error) {
    const uint32_t *numbers = histogram.numbers;
    uint64_t bin = 0;
    for (size_t i = 1; i < histogram.count; i += 3)
        bin += numbers[i];
    if (histogram.count % 3 != 1 || numbers[0] > MOST_DROPPED || bin > UINT32_MAX >> numbers[0])
        return FL_REJECT(error, "the histogram is malformed");
    bin = 0;
    for (size_t i = 1; i < histogram.count; i += 3) {
        bin += numbers[i];
        cell added = {(uint32_t)bin << numbers[0], {numbers[i + 1], numbers[i + 2]}};
        fl_text_add(&roc->cells, &added, sizeof added);
        roc->samples += (double)numbers[i + 1] + (double)numbers[i + 2];
    }
    roc->dropped_bits = FL_MAX(roc->dropped_bits, numbers[0]);
    return roc->cells.failed ? FL_NO_MEMORY(error) : FL_OK;
}
