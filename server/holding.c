/* For a strategy that needs a round's updates one by one. The server keeps each accepted update in place of
 * adding it, and calls its credit summed, so that the next trainer can upload. */
#include "server/state.h"

#include "server/strategies/ranks.h"

#include <inttypes.h>
#include <string.h>

static void take_list(fl_trainer_list *list, const uint32_t *trainers, size_t count) {
    list->count = FL_MIN(count, FL_MAX_ROBUST_COHORT);
    for (size_t i = 0; i < list->count; i++)
        list->trainers[i] = trainers[i];
}

void fl_server_take_lists(fl_server *server, const Fl__ServerOrder *given) {
    take_list(&server->order.compare, given->compare, given->n_compare);
    take_list(&server->order.chosen, given->chosen, given->n_chosen);
}

void fl_server_release_held(fl_server *server) {
    fl_server_holding *held = &server->held;
    while (held->count > 0)
        fl_server_release_staged(server, &held->updates[--held->count].staged);
}

static void hold(fl_server *server, fl_server_credit *credit) {
    fl_server_holding *held = &server->held;
    if (held->count == FL_MAX_ROBUST_COHORT) {
        fl_end(&server->machine, FL_FAILED, "it is told to hold more than %d updates", FL_MAX_ROBUST_COHORT);
        return;
    }
    size_t place = held->count++;
    for (; place > 0 && held->updates[place - 1].trainer > credit->trainer; place--)
        held->updates[place] = held->updates[place - 1];
    held->updates[place] = (fl_held_update){credit->trainer, credit->staged};
    credit->staged = NULL;
    credit->stage = FL__STAGE__STAGE_SUMMED;
    server->changed = true;
}

void fl_server_hold_accepted(fl_server *server) {
    fl_server_holding *held = &server->held;
    if (held->attempt != server->order.attempt)
        fl_server_release_held(server);
    held->attempt = server->order.attempt;
    for (fl_server_credit *credit = server->credits; credit < server->credits + FL_MAX_CREDITS; credit++)
        if (credit->weight != 0 && credit->stage == FL__STAGE__STAGE_STAGED)
            hold(server, credit);
}

/* An update's values from `at` in the slice, to the end of that block. */
static const float *held_values(const fl_server *server, size_t update, int64_t at) {
    int64_t chunk_values = server->slicing.chunk_values;
    return (const float *)server->held.updates[update].staged[at / chunk_values]->data + at % chunk_values;
}

/* Gives the place among the held updates of each listed trainer's. */
static fl_status find_held(const fl_server *server, const fl_trainer_list *list, size_t *places,
                           fl_error *error) {
    const fl_server_holding *held = &server->held;
    for (size_t i = 0; i < list->count; i++) {
        size_t place = 0;
        while (place < held->count && held->updates[place].trainer != list->trainers[i])
            place++;
        if (place == held->count)
            return FL_FAIL(error, "it is told to use an update of trainer %u, which round %" PRId64 " lacks",
                           list->trainers[i], server->sum_order.round);
        places[i] = place;
    }
    return FL_OK;
}

static bool is_asked_to_compare(const fl_server *server) {
    return server->order.compare.count > 0 && server->order.counted_weight == 0;
}

bool fl_server_owes_distances(const fl_server *server) {
    return is_asked_to_compare(server) && server->compared != server->order.attempt;
}

bool fl_server_shows_distances(const fl_server *server) {
    return is_asked_to_compare(server) && server->compared == server->order.attempt;
}

fl_status fl_server_compare(fl_task *task, fl_error *error) {
    fl_server *server = (fl_server *)task->machine;
    const fl_trainer_list *list = &server->sum_order.compare;
    size_t places[FL_MAX_ROBUST_COHORT] = {0};
    FL_TRY(find_held(server, list, places, error));
    if (list->count < 2)
        return FL_OK;
    size_t size = list->count * (list->count - 1) / 2 * sizeof(fl_squares);
    server->held.distances = fl_bytes_new(size);
    if (!server->held.distances)
        return FL_NO_MEMORY(error);
    memset(server->held.distances->data, 0, size);
    int64_t parameters = (int64_t)fl_range_before(server->slice, server->settings.job->parts.controls);
    for (int64_t at = 0; at < parameters; at += FL_BLOCK_VALUES) {
        if (atomic_load(&task->cancelled))
            return FL_FAIL(error, "it was stopped while it compared updates");
        const float *rows[FL_MAX_ROBUST_COHORT];
        for (size_t i = 0; i < list->count; i++)
            rows[i] = held_values(server, places[i], at);
        fl_fixed_add_distances(server->held.distances->data, rows, list->count,
                               (size_t)FL_MIN(FL_BLOCK_VALUES, parameters - at));
    }
    return FL_OK;
}

void fl_server_on_compared(fl_server *server) {
    fl_bytes_release(server->distances);
    server->distances = server->held.distances;
    server->held.distances = NULL;
    server->compared = server->sum_order.attempt;
}

fl_status fl_server_mark_chosen(fl_server *server, fl_error *error) {
    fl_server_holding *held = &server->held;
    const fl_trainer_list *list = &server->sum_order.chosen;
    if (held->count == 0 || (server->strategy->needs_choice && list->count == 0))
        return FL_FAIL(error, "it is told to apply round %" PRId64 " without its updates",
                       server->sum_order.round);
    size_t places[FL_MAX_ROBUST_COHORT] = {0};
    FL_TRY(find_held(server, list, places, error));
    memset(held->chosen, 0, sizeof held->chosen);
    for (size_t i = 0; i < list->count; i++)
        held->chosen[places[i]] = true;
    return FL_OK;
}

/* The block's values from `begin` to `end`. */
static fl_updates gather(const fl_server *server, fl_range block, size_t begin, size_t end,
                         const float **rows) {
    for (size_t i = 0; i < server->held.count; i++)
        rows[i] = held_values(server, i, block.begin - server->slice.begin) + begin;
    return (fl_updates){&server->settings.job->recipe, end - begin, server->held.count, rows,
                        server->held.chosen};
}

void fl_server_combine_block(const fl_server *server, fl_range block, uint64_t *sum) {
    const fl_job *job = server->settings.job;
    size_t statistics = fl_range_before(block, job->parts.statistics);
    size_t counters = fl_range_before(block, job->parts.counters);
    size_t cut = server->strategy->cut(&job->recipe, server->held.count);
    const float *rows[FL_MAX_ROBUST_COHORT];
    fl_updates updates = gather(server, block, 0, statistics, rows);
    server->strategy->combine(&updates, sum);
    updates = gather(server, block, statistics, counters, rows);
    fl_ranks_add(&updates, cut, sum + statistics);
    updates = gather(server, block, counters, (size_t)block.size, rows);
    fl_ranks_add_counters(&updates, cut, sum + counters);
}
