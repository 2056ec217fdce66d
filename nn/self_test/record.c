#include "nn/self_test/record.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct fl_observation {
    fl_observation *next;
    char name[sizeof((fl_comparison){0}.worst)];
    bool depends_on_order; /* of scores */
    double slack;          /* the norm of the difference that storing the values in float32 can make */
    int64_t count;
    float values[];
};

void fl_record_free(fl_record *record) {
    while (record->first) {
        fl_observation *next = record->first->next;
        free(record->first);
        record->first = next;
    }
    *record = (fl_record){0};
}

void fl_record_values(fl_record *record, const float *values, int64_t count, const char *format, ...) {
    fl_observation *added = record->failed ? NULL : malloc(sizeof *added + (size_t)count * sizeof *values);
    record->failed = !added;
    if (!added)
        return;
    *added = (fl_observation){.count = count};
    memcpy(added->values, values, (size_t)count * sizeof *values);
    va_list arguments;
    va_start(arguments, format);
    fl_vformat(added->name, sizeof added->name, format, arguments);
    va_end(arguments);
    *(record->last ? &record->last->next : &record->first) = added;
    record->last = added;
}

void fl_record_totals(fl_record *record, const fl_totals *totals, const char *when) {
    const struct {
        const char *name;
        double value;
        bool depends_on_order;
    } figures[] = {{"count of samples", (double)totals->samples, false},
                   {"count of unknown targets", (double)totals->unknown, false},
                   {"loss", totals->loss, false},
                   {"objectness loss", totals->parts[FL_LOSS_OBJECTNESS], false},
                   {"proposal box loss", totals->parts[FL_LOSS_PROPOSAL_BOX], false},
                   {"class loss", totals->parts[FL_LOSS_CLASS], false},
                   {"box loss", totals->parts[FL_LOSS_BOX], false},
                   {"count of right answers", (double)totals->correct, true},
                   {"count of answers in the top k", (double)totals->in_top_k, true},
                   {"absolute error", totals->absolute_error, false},
                   {"sum of reciprocal ranks", totals->reciprocal_ranks, true}};
    for (size_t i = 0; i < FL_COUNT(figures); i++) {
        fl_record_values(record, &(float){(float)figures[i].value}, 1, "the %s %s", figures[i].name, when);
        if (!record->failed)
            record->last->depends_on_order = figures[i].depends_on_order;
    }
}

void fl_record_changes(fl_record *record, const fl_layout *layout, const float *before, const float *after,
                       int steps) {
    for (const fl_tensor *tensor = layout->tensors; tensor < layout->tensors + layout->count; tensor++) {
        fl_record_values(record, after + tensor->offset, tensor->size, "the change in %s", tensor->name);
        if (record->failed)
            return;
        float *values = record->last->values;
        double squares = 0;
        for (int64_t i = 0; i < tensor->size; i++) {
            const float start = before[tensor->offset + i];
            squares += values[i] != start ? (double)start * start : 0;
            values[i] -= start;
        }
        record->last->slack = FLT_EPSILON / 2 * sqrt(squares * steps);
    }
}

void fl_record_moment(fl_record *record, const fl_layout *layout, int moment, const float *values) {
    for (const fl_tensor *tensor = layout->tensors; tensor < layout->tensors + layout->count; tensor++)
        fl_record_values(record, values + tensor->offset, tensor->size, "the %s moment of %s",
                         moment == 0 ? "first" : "second", tensor->name);
}

/* What should be zero must be exactly that. NaN, on either side, is infinitely far from anything. */
static double measure(const fl_observation *actual, const fl_observation *expected, bool bit_for_bit) {
    double apart = 0, size = 0;
    for (int64_t i = 0; i < expected->count; i++) {
        const double wanted = expected->values[i], difference = actual->values[i] - wanted;
        apart += difference * difference;
        size += wanted * wanted;
    }
    if (!isfinite(apart) || (size == 0 && apart > 0))
        return INFINITY;
    const double excess = sqrt(apart) - (bit_for_bit ? 0 : expected->slack);
    return excess > 0 ? excess / sqrt(size) : 0;
}

fl_comparison fl_record_compare(const fl_record *actual, const fl_record *expected, double limit,
                                bool rough) {
    fl_comparison found = {.ran = true, .limit = limit};
    for (const fl_observation *ours = actual->first, *theirs = expected->first; ours && theirs;
         ours = ours->next, theirs = theirs->next) {
        if (rough && theirs->depends_on_order)
            continue;
        const double difference = measure(ours, theirs, limit == 0);
        found.compared++;
        if (difference > limit && found.misses++ == 0)
            memcpy(found.first, theirs->name, sizeof found.first);
        if (difference > found.difference) {
            found.difference = difference;
            memcpy(found.worst, theirs->name, sizeof found.worst);
        }
    }
    found.passed = found.compared > 0 && found.misses == 0;
    return found;
}
