/* Turns a round's sum into the next model, one block at a time. The strategy moves the parameters and the
 * controls, and is never shown the rest. */
#include "server/state.h"

#include <string.h>

/* Controls are a mean over all trainers, so the weight that it was divided by is kept with them. */
fl_checkpoint_form fl_server_form(const fl_server *server) {
    return (fl_checkpoint_form){1 + server->strategy->moments,
                                server->strategy->move_controls ? sizeof(uint64_t) : 0};
}

static size_t tail_place(const fl_server *server) {
    return fl_server_form(server).planes * (size_t)server->slice.size;
}

static uint64_t population(const fl_server *server) {
    return FL_MAX(server->sum_order.population, server->sum_order.counted_weight);
}

void fl_server_note_population(const fl_server *server, float *weights) {
    memcpy(weights + tail_place(server), &(uint64_t){population(server)}, fl_server_form(server).tail);
}

/* A step of the values at `at` in the slice. */
static fl_step make_step(const fl_server *server, float *weights, size_t at, size_t count) {
    fl_step step = {.settings = &server->settings.job->recipe.strategy, .count = count};
    step.values = weights + at;
    for (size_t i = 0; i < server->strategy->moments; i++)
        step.moments[i] = step.values + (i + 1) * (size_t)server->slice.size;
    return step;
}

void fl_server_start_state(const fl_server *server, float *weights) {
    size_t size = (size_t)server->slice.size;
    memset(weights + size, 0,
           fl_checkpoint_bytes(fl_server_form(server), server->slice) - size * sizeof *weights);
    size_t parameters = fl_range_before(server->slice, server->settings.job->parts.controls);
    for (size_t at = 0; server->strategy->start && at < parameters; at += FL_BLOCK_VALUES) {
        fl_step step = make_step(server, weights, at, FL_MIN(FL_BLOCK_VALUES, parameters - at));
        server->strategy->start(&step);
    }
}

/* The scheduler's word can raise the noise, and cannot lower it. Counters stay as they are. */
fl_status fl_server_add_noise(const fl_server *server, fl_range block, uint64_t *sum, fl_error *error) {
    const fl_server_order *order = &server->sum_order;
    size_t floats = fl_range_before(block, server->settings.job->parts.counters);
    memset(sum + floats, 0, ((size_t)block.size - floats) * sizeof *sum);
    double deviation =
        fmax(server->privacy.turn.noise, order->noise) * server->privacy.clip / (double)order->total_weight;
    return fl_update_add_noise(server->noise, fmin(deviation, FL_MAX_DEVIATION), sum, floats, error);
}

/* One block on its way from `before` to `after`, which may be the same. Those two are the whole slice's. */
typedef struct {
    const fl_server *server;
    const float *before;
    float *after;
    size_t at;     /* in the slice */
    uint64_t *sum; /* the block's */
    uint64_t counted, total;
} application;

/* Applies the block's values from `begin` to `end`. */
static void apply_part(const application *block, size_t begin, size_t end, void (*move)(const fl_step *)) {
    size_t at = block->at + begin;
    if (!move || begin == end) {
        fl_fixed_apply(block->after + at, block->before + at, block->sum + begin, end - begin, block->counted,
                       block->total);
        return;
    }
    double change[FL_BLOCK_VALUES];
    fl_fixed_take_mean(change, block->sum + begin, end - begin, block->counted, block->total);
    if (block->after != block->before)
        memcpy(block->after + at, block->before + at, (end - begin) * sizeof(float));
    const fl_server *server = block->server;
    uint64_t last_population = 0;
    memcpy(&last_population, block->before + tail_place(server), fl_server_form(server).tail);
    fl_step step = make_step(server, block->after, at, end - begin);
    step.change = change;
    step.share = (double)server->sum_order.counted_weight / (double)population(server);
    step.dilution = (double)last_population / (double)population(server);
    step.counted = (double)block->counted / (double)block->total;
    move(&step);
}

void fl_server_apply_block(const fl_server *server, fl_range range, float *after, const float *before,
                           uint64_t *sum) {
    const fl_parts *parts = &server->settings.job->parts;
    const fl_strategy *strategy = server->strategy;
    size_t at = (size_t)(range.begin - server->slice.begin);
    application block = {server, before, after, at, sum, 1, 1};
    if (!strategy->combine) {
        block.counted = server->sum_order.counted_weight;
        block.total = server->sum_order.total_weight;
    }
    for (size_t plane = 1; after != before && plane < fl_server_form(server).planes; plane++) {
        size_t place = plane * (size_t)server->slice.size + at;
        memcpy(after + place, before + place, (size_t)range.size * sizeof(float));
    }
    size_t controls = fl_range_before(range, parts->controls);
    size_t statistics = fl_range_before(range, parts->statistics);
    size_t counters = fl_range_before(range, parts->counters);
    apply_part(&block, 0, controls, strategy->move);
    apply_part(&block, controls, statistics, strategy->move_controls);
    application renewed = block;
    if (fl_recipe_sends_statistics_whole(&server->settings.job->recipe)) {
        memset(after + at + statistics, 0, (counters - statistics) * sizeof *after);
        renewed.before = after;
    }
    apply_part(&renewed, statistics, counters, NULL);
    for (size_t i = at + fl_range_before(range, parts->variances); i < at + counters; i++)
        after[i] = after[i] > 0 ? after[i] : 0;
    fl_fixed_apply_counters(after + at + counters, before + at + counters, sum + counters,
                            (size_t)range.size - counters, block.counted, block.total);
}
