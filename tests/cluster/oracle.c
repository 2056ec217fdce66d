/* Replays a job from its metrics alone, with no protocol, by the formula of docs/design.md. */
#include "tests/cluster/world.h"

#include <stdlib.h>
#include <string.h>

float initial_weight(size_t index) {
    return (float)(index % 101) / 50 - 1;
}

/* The update depends on the weights, on the turns that counted and on the state that they left. So a stale
 * model, a wrong place in the data or a state that never counted all show in the result. */
void pretend_to_train(const scenario *plan, const fl_turn *turn) {
    uint64_t state = 0;
    if (turn->has_state)
        memcpy(&state, turn->state, sizeof state);
    fl_random random =
        fl_random_stream(state + (uint64_t)turn->turns, "turn", turn->trainer, (uint64_t)turn->round);
    float shift = (float)fl_random_uniform(&random);
    for (size_t i = 0; i < MODEL_VALUES; i++)
        turn->delta[i] = shift * (float)(1 + i % 7) - turn->weights[i] / 3;
    if ((int)turn->trainer == plan->nan_trainer && turn->round % 2 == 0)
        turn->delta[fl_random_below(&random, MODEL_VALUES)] = NAN;
    memcpy(turn->state, &random.state, sizeof state);
}

typedef struct {
    float weights[MODEL_VALUES], delta[MODEL_VALUES];
    int64_t sum[MODEL_VALUES];
    uint64_t states[MAX_TRAINERS];
    int64_t turns[MAX_TRAINERS];
    bool exact; /* every cohort's total weight is known */
} replay;

static json_t *parse_lines(const fl_text *metrics) {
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

static void replay_round(world *self, replay *state, const json_t *line, int64_t round) {
    const json_t *trainers = json_object_get(line, "trainers");
    const json_t *dropped = json_object_get(line, "dropped");
    if (json_integer_value(json_object_get(line, "round")) != round)
        world_violate(self, "line %d of the metrics is not that round's", (int)round);
    double counted = weight_of(self, trainers);
    double total = counted + weight_of(self, dropped);
    size_t with_data = json_array_size(trainers);
    for (size_t i = 0; i < json_array_size(dropped); i++) {
        const json_t *entry = json_array_get(dropped, i);
        state->exact &= strcmp(json_string_value(json_object_get(entry, "reason")), "not connected") != 0;
        with_data += self->plan.samples[id_of(entry)] > 0;
    }
    if (2 * json_array_size(trainers) <= with_data ||
        json_number_value(json_object_get(line, "samples")) != counted)
        world_violate(self, "round %d has too few updates, or the wrong sample count", (int)round);
    memset(state->sum, 0, sizeof state->sum);
    for (size_t i = 0; i < json_array_size(trainers); i++) {
        uint32_t id = id_of(json_array_get(trainers, i));
        pretend_to_train(&self->plan, &(fl_turn){.trainer = id,
                                                 .round = round,
                                                 .turns = state->turns[id]++,
                                                 .weights = state->weights,
                                                 .delta = state->delta,
                                                 .state = &state->states[id],
                                                 .has_state = true});
        double scale = self->plan.samples[id] / total * 0x1p40;
        for (size_t j = 0; j < MODEL_VALUES; j++) {
            if (isnan(state->delta[j]))
                world_violate(self, "an update with NaN counted in round %d", (int)round);
            else
                state->sum[j] += llrint(state->delta[j] * scale);
        }
    }
    for (size_t j = 0; j < MODEL_VALUES; j++)
        state->weights[j] = (float)(state->weights[j] + (double)state->sum[j] * (total / counted * 0x1p-40));
    const json_t *scored = json_object_get(json_object_get(line, "test"), "last_weight");
    if (scored && fabs(json_number_value(scored) - state->weights[MODEL_VALUES - 1]) > 1e-4)
        world_violate(self, "the model is not the mean of the updates that counted, as scored in round %d",
                      (int)round);
}

static bool same_bits(const float *a, const float *b) {
    return a && b && memcmp((const void *)a, (const void *)b, MODEL_VALUES * sizeof(float)) == 0;
}

static void check_ending(world *self) {
    for (const node *one = self->nodes; one < self->nodes + self->node_count; one++) {
        bool trainer = one->peer.kind == FL_TRAINER;
        if (self->plan.gentle && (!one->exited || (trainer && !one->saved_model)))
            world_violate(self, "%s did not end, or lacks the model", fl_peer_format(one->peer).text);
        if (one->saved_model && !same_bits(one->saved_model, self->model))
            world_violate(self, "%s saved another model than the job's", fl_peer_format(one->peer).text);
    }
}

void oracle_check(world *self) {
    replay *state = calloc(1, sizeof *state);
    json_t *lines = parse_lines(&self->metrics);
    if (!state || !self->model || json_array_size(lines) != (size_t)self->plan.rounds) {
        world_violate(self, "the job left no model, or not one line for each round");
    } else {
        state->exact = true;
        for (size_t i = 0; i < MODEL_VALUES; i++)
            state->weights[i] = initial_weight(i);
        for (size_t i = 0; i < json_array_size(lines); i++)
            replay_round(self, state, json_array_get(lines, i), (int64_t)i + 1);
        for (size_t i = 0; i < MODEL_VALUES; i++)
            if (!(fabsf(self->model[i] - state->weights[i]) <= (state->exact ? 0 : 1e-5F)))
                world_violate(
                    self,
                    "the model is not the mean of the updates that counted: value %zu is %.9g, not %.9g", i,
                    self->model[i], state->weights[i]);
        check_ending(self);
    }
    json_decref(lines);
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
    json_t *ours = parse_lines(&self->metrics);
    json_t *theirs = parse_lines(&undisturbed->metrics);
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
