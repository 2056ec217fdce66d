/* Replays a job from its metrics alone, with no protocol, by the formula of docs/design.md. */
#include "tests/cluster/world.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The update depends on the weights, on the turns that counted and on the state that they left. So a stale
 * model, a wrong place in the data or a state that never counted all show in the result. It changes the
 * frozen tensor too, and makes many variances negative. */
void pretend_to_train(const scenario *plan, const fl_turn *turn, model *trained) {
    uint64_t state = 0;
    if (turn->has_state)
        memcpy(&state, turn->state, sizeof state);
    fl_random random =
        fl_random_stream(state + (uint64_t)turn->turns, "turn", turn->trainer, (uint64_t)turn->round);
    float drawn = (float)fl_random_uniform(&random);
    float shift = drawn + trained->values[STEM] / 8 + trained->values[HEAD + 1] / 64;
    shift *= turn->work > 0 ? (float)turn->work : 1;
    for (size_t i = 0; i < MODEL_VALUES; i++) {
        if (i >= HEAD && i < MEANS)
            trained->values[i] += i == HEAD ? 1 : drawn;
        else
            trained->values[i] += shift * ((float)(i % 7) - 2) - trained->values[i] / 3;
    }
    /* The last counter's changes are too large for a float32 to hold. */
    for (size_t i = 0; plan->typed && i < COUNTERS; i++)
        trained->counters[i] += (int64_t)fl_random_below(&random, (uint64_t)1 << (4 + 12 * i)) - 3;
    if ((int)turn->trainer == plan->nan_trainer && turn->round % 2 == 0)
        trained->values[fl_random_below(&random, 2) ? WEIGHT + fl_random_below(&random, HEAD - WEIGHT)
                                                    : fl_random_below(&random, STEM)] = NAN;
    memcpy(turn->state, &random.state, sizeof state);
}

typedef struct {
    model global, trained;
    model *earlier; /* by the round that produced each */
    float heads[MAX_TRAINERS][MEANS - HEAD];
    int64_t sum[MODEL_VALUES];
    double counted_changes[COUNTERS];
    uint64_t states[MAX_TRAINERS];
    int64_t turns[MAX_TRAINERS];
    bool exact; /* every cohort's total weight is known */
    int64_t
        ties[COUNTERS]; /* rounds in which a counter's mean change was too near a half to say how it rounds */
} replay;

json_t *oracle_lines(const world *self) {
    const fl_text *metrics = &self->metrics;
    json_t *lines = json_array();
    for (size_t at = 0, length = 0; at < metrics->size; at += length + 1) {
        length = strcspn(metrics->data + at, "\n");
        json_array_append_new(lines, json_loadb(metrics->data + at, length, 0, NULL));
    }
    return lines;
}

static uint32_t id_of(const json_t *entry) {
    return (uint32_t)json_integer_value(json_is_object(entry) ? json_object_get(entry, "id") : entry) %
           MAX_TRAINERS;
}

static double weight_of(const world *self, const json_t *list) {
    double weight = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        weight += self->plan.samples[id_of(json_array_get(list, i))];
    return weight;
}

static json_t *entry_of(const json_t *line, const char *key, size_t place) {
    return json_array_get(json_object_get(line, key), place);
}

/* Under FedBuff a statistic becomes the mean of the trainers' own, and not of their changes. */
static bool is_renewed(const scenario *plan, size_t index) {
    return plan->buffer > 0 && plan->typed && (index < STEM || (index >= MEANS && index < BIAS));
}

/* The update at this place in the line's lists, and its weight. Under FedBuff a fresh one weighs 2^30. */
static double replay_turn(world *self, replay *state, const json_t *line, size_t place, double total) {
    uint32_t id = id_of(entry_of(line, "trainers", place));
    int64_t staleness = json_integer_value(entry_of(line, "staleness", place));
    int64_t round = json_integer_value(json_object_get(line, "round")) - staleness;
    if (round < 1 || round > self->plan.rounds) {
        world_violate(self, "an update began in round %d", (int)round);
        return 0;
    }
    double weight =
        self->plan.buffer > 0 ? rint(0x1p30 / sqrt(1.0 + (double)staleness)) : self->plan.samples[id];
    const model *start = &state->earlier[round - 1];
    state->trained = *start;
    if (self->plan.typed)
        memcpy(state->trained.values + HEAD, state->heads[id], sizeof state->heads[id]);
    fl_turn turn = {.trainer = id,
                    .round = round,
                    .turns = state->turns[id]++,
                    .work = json_number_value(entry_of(line, "work", place)),
                    .state = &state->states[id],
                    .has_state = true};
    pretend_to_train(&self->plan, &turn, &state->trained);
    memcpy(state->heads[id], state->trained.values + HEAD, sizeof state->heads[id]);
    double scale = weight / total * 0x1p40;
    for (size_t i = 0; i < MODEL_VALUES; i++) {
        float delta = state->trained.values[i] - start->values[i];
        if (isnan(delta))
            world_violate(self, "an update with NaN counted in round %d", (int)round);
        else
            state->sum[i] += llrint((is_renewed(&self->plan, i) ? delta + start->values[i] : delta) * scale);
    }
    for (size_t i = 0; i < COUNTERS; i++)
        state->counted_changes[i] += (double)(state->trained.counters[i] - start->counters[i]) * weight;
    return weight;
}

static void replay_mean(replay *state, const scenario *plan, double counted, double total) {
    bool typed = plan->typed;
    for (size_t i = 0; i < MODEL_VALUES; i++) {
        float *value = &state->global.values[i];
        double mean = (double)state->sum[i] * (total / counted * 0x1p-40);
        if (is_renewed(plan, i))
            *value = (float)mean;
        else if (!typed || model_is_shared(i))
            *value = (float)(*value + (plan->buffer > 0 ? counted / total : 1) * mean);
        if (typed && i < STEM && *value < 0)
            *value = 0;
        state->sum[i] = 0;
    }
    for (size_t i = 0; i < COUNTERS; i++) {
        double mean = state->counted_changes[i] / counted;
        state->global.counters[i] += llrint(mean);
        state->ties[i] += fabs(mean - floor(mean) - 0.5) < 1e-4;
        state->counted_changes[i] = 0;
    }
}

static void replay_round(world *self, replay *state, const json_t *line, int64_t round) {
    const json_t *trainers = json_object_get(line, "trainers");
    const json_t *dropped = json_object_get(line, "dropped");
    if (json_integer_value(json_object_get(line, "round")) != round)
        world_violate(self, "line %d of the metrics is not that round's", (int)round);
    double counted = weight_of(self, trainers);
    const json_t *spare = json_object_get(line, "passed_over");
    double total = counted + weight_of(self, dropped) + weight_of(self, spare);
    size_t updates = json_array_size(trainers);
    size_t with_data = updates + json_array_size(spare);
    for (size_t i = 0; i < json_array_size(dropped); i++) {
        const json_t *entry = json_array_get(dropped, i);
        state->exact &= strcmp(json_string_value(json_object_get(entry, "reason")), "not connected") != 0;
        with_data += self->plan.samples[id_of(entry)] > 0;
    }
    size_t wanted = (size_t)(self->plan.buffer > 0 ? self->plan.buffer : self->plan.per_round);
    if (updates > wanted || (updates < wanted && self->plan.round_timeout == 0 && json_array_size(spare) > 0))
        world_violate(self, "round %d has too many updates, or passed over one that it wanted", (int)round);
    if ((updates < wanted && 2 * updates <= FL_MIN(with_data, wanted)) ||
        json_number_value(json_object_get(line, "samples")) != counted)
        world_violate(self, "round %d has too few updates, or the wrong sample count", (int)round);
    if (self->plan.buffer > 0)
        total = 0x1p30 * self->plan.buffer;
    counted = 0;
    state->earlier[round - 1] = state->global;
    for (size_t i = 0; i < updates; i++)
        counted += replay_turn(self, state, line, i, total);
    replay_mean(state, &self->plan, counted, total);
    const json_t *scored = json_object_get(json_object_get(line, "test"), "last_weight");
    if (scored && fabs(json_number_value(scored) - state->global.values[MODEL_VALUES - 1]) > 1e-4)
        world_violate(self, "the model is not the mean of the updates that counted, as scored in round %d",
                      (int)round);
}

static bool same_bits(const model *a, const model *b) {
    return a && b && memcmp((const void *)a->values, (const void *)b->values, sizeof a->values) == 0 &&
           memcmp(a->counters, b->counters, sizeof a->counters) == 0;
}

static void check_model(world *self, const replay *state) {
    const model *found = self->model;
    for (size_t i = 0; i < MODEL_VALUES; i++)
        if (!(fabsf(found->values[i] - state->global.values[i]) <= (state->exact ? 0 : 1e-5F)))
            world_violate(
                self, "the model is not the mean of the updates that counted: value %zu is %.9g, not %.9g", i,
                found->values[i], state->global.values[i]);
    for (size_t i = 0; i < COUNTERS; i++)
        if (llabs(found->counters[i] - state->global.counters[i]) > state->ties[i])
            world_violate(self,
                          "the model is not the mean of the updates that counted: counter %zu is %" PRId64
                          ", not %" PRId64,
                          i, found->counters[i], state->global.counters[i]);
}

static void check_ending(world *self, replay *state) {
    for (const node *one = self->nodes; one < self->nodes + self->node_count; one++) {
        bool trainer = one->peer.kind == FL_TRAINER;
        if (self->plan.gentle && (!one->exited || (trainer && !one->saved_model)))
            world_violate(self, "%s did not end, or lacks the model", fl_peer_format(one->peer).text);
        if (!one->saved_model)
            continue;
        state->trained = *self->model;
        if (self->plan.typed)
            memcpy(state->trained.values + HEAD, state->heads[one->peer.id], sizeof state->heads[0]);
        if (!same_bits(one->saved_model, &state->trained))
            world_violate(self, "%s saved another model than the job's with its own private tensors",
                          fl_peer_format(one->peer).text);
    }
}

void oracle_check(world *self) {
    replay *state = calloc(1, sizeof *state);
    json_t *lines = oracle_lines(self);
    model *earlier = calloc((size_t)self->plan.rounds, sizeof *earlier);
    if (!state || !earlier || !self->model || json_array_size(lines) != (size_t)self->plan.rounds) {
        world_violate(self, "the job left no model, or not one line for each round");
    } else {
        state->exact = true;
        state->earlier = earlier;
        model_start(&state->global, self->plan.typed);
        for (size_t id = 0; id < MAX_TRAINERS; id++)
            memcpy(state->heads[id], state->global.values + HEAD, sizeof state->heads[id]);
        for (size_t i = 0; i < json_array_size(lines); i++)
            replay_round(self, state, json_array_get(lines, i), (int64_t)i + 1);
        check_model(self, state);
        check_ending(self, state);
    }
    json_decref(lines);
    free(earlier);
    free(state);
}

static unsigned members_of(const world *self, const json_t *line, const char *key) {
    const json_t *list = json_object_get(line, key);
    unsigned members = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (self->plan.samples[id_of(json_array_get(list, i))] > 0)
            members |= 1U << id_of(json_array_get(list, i));
    return members;
}

void oracle_compare(world *self, const world *undisturbed) {
    json_t *ours = oracle_lines(self);
    json_t *theirs = oracle_lines(undisturbed);
    for (size_t i = 0; i < json_array_size(ours) && !self->redrawn; i++) {
        const json_t *a = json_array_get(ours, i);
        const json_t *b = json_array_get(theirs, i);
        if ((members_of(self, a, "trainers") | members_of(self, a, "dropped")) !=
            (members_of(self, b, "trainers") | members_of(self, b, "dropped")))
            world_violate(self, "the cohort of round %zu depends on who was connected", i + 1);
    }
    if (self->plan.gentle && !same_bits(self->model, undisturbed->model))
        world_violate(self, "the model differs from that of an undisturbed run on %d servers",
                      undisturbed->plan.servers);
    json_decref(ours);
    json_decref(theirs);
}
