/* Multi-Krum's choice (Blanchard and others, 2017). Each server gives the distances over its slice. An
 * update's score is the sum of its squared distances to its n - f - 2 nearest, and the lowest scores make the
 * mean. */
#include "scheduler/state.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PAIRS = FL_MAX_ROBUST_COHORT * (FL_MAX_ROBUST_COHORT - 1) / 2 };

struct fl_krum_choice {
    uint64_t attempt;
    size_t count, chosen_count;
    uint32_t compared[FL_MAX_ROBUST_COHORT], chosen[FL_MAX_ROBUST_COHORT]; /* ascending */
    bool heard[FL_MAX_SERVERS];
    uint32_t heard_count;
    fl_squares distances[MAX_PAIRS];
};

fl_status fl_krum_open(fl_scheduler *scheduler, fl_error *error) {
    if (!fl_recipe_follows(scheduler->recipe, "krum"))
        return FL_OK;
    scheduler->krum = calloc(1, sizeof *scheduler->krum);
    return scheduler->krum ? FL_OK : FL_NO_MEMORY(error);
}

static int by_id(const void *a, const void *b) {
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

/* NULL unless a sum is to be applied. The first call for an attempt lists the updates that count. */
static fl_krum_choice *current(const fl_scheduler *scheduler) {
    fl_krum_choice *self = scheduler->krum;
    if (!self || scheduler->phase != FL_APPLYING)
        return NULL;
    if (self->attempt == scheduler->attempt)
        return self;
    memset(self, 0, sizeof *self);
    self->attempt = scheduler->attempt;
    const fl_round_record *record = scheduler->record;
    for (size_t i = 0; record && i < record->participant_count; i++)
        if (record->participants[i].counted)
            self->compared[self->count++] = record->participants[i].trainer;
    qsort(self->compared, self->count, sizeof *self->compared, by_id);
    return self;
}

static fl_squares add_saturating(fl_squares a, fl_squares b) {
    return a + b < a ? ~(fl_squares)0 : a + b;
}

static int by_size(const void *a, const void *b) {
    return (*(const fl_squares *)a > *(const fl_squares *)b) -
           (*(const fl_squares *)a < *(const fl_squares *)b);
}

static fl_squares score(const fl_krum_choice *self, size_t one, size_t neighbours) {
    fl_squares row[FL_MAX_ROBUST_COHORT];
    size_t count = 0;
    for (size_t other = 0; other < self->count; other++) {
        size_t high = FL_MAX(one, other);
        if (other != one)
            row[count++] = self->distances[high * (high - 1) / 2 + FL_MIN(one, other)];
    }
    qsort(row, count, sizeof *row, by_size);
    fl_squares sum = 0;
    for (size_t i = 0; i < FL_MIN(neighbours, count); i++)
        sum = add_saturating(sum, row[i]);
    return sum;
}

/* A round that lacks trainers may still have all the bad ones, so f stays while most of the updates are good.
 * Of equal scores, the lower id wins. */
static void choose(fl_scheduler *scheduler, fl_krum_choice *self) {
    const fl_recipe_strategy *strategy = &scheduler->recipe->strategy;
    size_t bad = FL_MIN((size_t)strategy->byzantine, (self->count - 1) / 2);
    size_t good = self->count - bad;
    size_t keep = strategy->keep > 0 ? FL_MIN((size_t)strategy->keep, good) : good;
    fl_squares scores[FL_MAX_ROBUST_COHORT];
    for (size_t i = 0; i < self->count; i++)
        scores[i] = score(self, i, FL_MAX(good > 2 ? good - 2 : 1, FL_MIN(bad, good - 1)));
    json_t *chosen = json_array();
    for (size_t i = 0; i < self->count; i++) {
        size_t better = 0;
        for (size_t j = 0; j < self->count; j++)
            better += scores[j] < scores[i] || (scores[j] == scores[i] && j < i);
        if (better < keep) {
            self->chosen[self->chosen_count++] = self->compared[i];
            json_array_append_new(chosen, json_integer(self->compared[i]));
        }
    }
    if (json_object_set_new(scheduler->line, "chosen", chosen) != 0)
        fl_end(&scheduler->machine, FL_FAILED, "out of memory");
    scheduler->servers_stale = true;
}

void fl_krum_hear(fl_scheduler *scheduler, const fl_event *event) {
    fl_krum_choice *self = current(scheduler);
    const fl_packet *packet = event->packet;
    uint32_t server = event->peer.id;
    if (!self || self->count == 0 || event->message->server_report->compared != self->attempt ||
        self->heard[server])
        return;
    size_t pairs = self->count * (self->count - 1) / 2;
    if (pairs > 0 && (!packet->frame || packet->size != pairs * sizeof(fl_squares)))
        return;
    for (size_t i = 0; i < pairs; i++) {
        fl_squares distance;
        memcpy(&distance, (const char *)packet->frame->data + packet->offset + i * sizeof distance,
               sizeof distance);
        self->distances[i] = add_saturating(self->distances[i], distance);
    }
    self->heard[server] = true;
    if (++self->heard_count == scheduler->slicing.servers)
        choose(scheduler, self);
}

void fl_krum_order(fl_scheduler *scheduler, Fl__ServerOrder *order) {
    fl_krum_choice *self = current(scheduler);
    if (!self)
        return;
    order->compare = self->compared;
    order->n_compare = self->count;
    order->chosen = self->chosen;
    order->n_chosen = self->chosen_count;
    if (self->chosen_count == 0)
        order->counted_weight = 0;
}
