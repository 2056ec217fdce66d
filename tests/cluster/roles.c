#include "tests/cluster/world.h"

#include "server/checkpoint.h"
#include "server/server.h"
#include "trainer/client/client.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void require(fl_status status, const fl_error *error) {
    if (status != FL_OK) {
        fprintf(stderr, "cannot set the cluster up: %s\n", error->message);
        abort();
    }
}

static node *learner_node(fl_learner *learner) {
    return (node *)((char *)learner - offsetof(node, learner));
}

/* Every sample of trainer t has the value 1e9 + t. The trainer that sends NaN sends it here too. */
static fl_scale true_scale(const scenario *plan) {
    double sums[3] = {0};
    for (int id = 0; id < plan->trainers; id++)
        for (int power = 0; power < 3 && id != plan->nan_trainer; power++)
            sums[power] += plan->samples[id] * pow(id, power);
    double mean = sums[1] / sums[0];
    double variance = sums[2] / sums[0] - mean * mean;
    return (fl_scale){1e9 + mean, variance > 1e-9 ? sqrt(variance) : 1};
}

static void check_scale(world *self, const fl_scale *scale) {
    if (!self->plan.pooled)
        return;
    if (self->scale.deviation == 0)
        self->scale = *scale;
    fl_scale truth = true_scale(&self->plan);
    if (scale->mean != self->scale.mean || scale->deviation != self->scale.deviation)
        world_violate(self, "the scaling changed during the job");
    if (self->plan.gentle &&
        !(fabs(scale->mean - truth.mean) + fabs(scale->deviation - truth.deviation) < 1e-5))
        world_violate(self, "the scaling is not that of all sound trainers");
}

static fl_status train(fl_learner *learner, const fl_turn *turn, fl_error *error) {
    (void)error;
    check_scale(learner_node(learner)->home, turn->scales);
    model trained;
    fl_weights weights = fl_turn_weights(turn);
    model_get(&trained, &weights);
    pretend_to_train(&learner_node(learner)->home->plan, turn, &trained);
    model_put(&trained, turn);
    node *self = learner_node(learner);
    self->busy_for = self->home->plan.work_seconds[turn->trainer] * (turn->work > 0 ? turn->work : 1);
    fl_metrics_add(turn->metrics, "loss", turn->trainer, 1);
    return FL_OK;
}

static fl_status evaluate(fl_learner *learner, const fl_turn *turn, fl_error *error) {
    (void)error;
    world *home = learner_node(learner)->home;
    check_scale(home, turn->scales);
    model scored;
    fl_weights weights = fl_turn_weights(turn);
    model_get(&scored, &weights);
    if (home->plan.typed && !atomic_load(turn->cancelled) && scored.values[HEAD] != (float)turn->turns)
        world_violate(home, "trainer %u scored round %" PRId64 " with the private tensors of another turn",
                      turn->trainer, turn->round);
    learner_node(learner)->busy_for = home->plan.work_seconds[turn->trainer] / 10;
    fl_metrics_add(turn->metrics, "last_weight", scored.values[MODEL_VALUES - 1], 1);
    return FL_OK;
}

static fl_status keep_model(world *home, model **kept, const fl_weights *weights, fl_error *error) {
    if (!*kept && take_write(&home->writes_left))
        *kept = malloc(sizeof **kept);
    if (!*kept)
        return FL_FAIL(error, "cannot write the model");
    model_get(*kept, weights);
    return FL_OK;
}

static fl_status save_model(void *context, int64_t round, const fl_weights *weights, const fl_scale *scales,
                            fl_error *error) {
    (void)round;
    node *self = context;
    check_scale(self->home, scales);
    return keep_model(self->home, &self->saved_model, weights, error);
}

static fl_status write_model(fl_results *results, int64_t round, const float *weights, fl_error *error) {
    (void)round;
    world *self = (world *)results;
    check_scale(self, results->scales);
    return keep_model(self, &self->model, &(fl_weights){&self->job.parts, weights, NULL}, error);
}

static fl_status load_initial(void *context, fl_range slice, float *weights, fl_error *error) {
    (void)error;
    memcpy(weights, ((world *)context)->initial + slice.begin, (size_t)slice.size * sizeof(float));
    return FL_OK;
}

static stored_record *newest_checkpoint(node *server, uint64_t *round) {
    stored_record *newest = NULL;
    *round = 0;
    for (stored_record *record = server->disk.records; record < server->disk.records + STORE_RECORDS;
         record++) {
        fl_checkpoint_id id;
        fl_range slice;
        if (fl_checkpoint_parse_name(record->name, &id, &slice) && !id.masked_sum && id.round > *round) {
            newest = record;
            *round = id.round;
        }
    }
    return newest;
}

static uint64_t count_lines(const fl_text *text) {
    uint64_t lines = 0;
    for (size_t i = 0; i < text->size; i++)
        lines += text->data[i] == '\n';
    return lines;
}

static fl_status write_metrics(fl_results *results, const fl_text *lines, bool replace, fl_error *error) {
    world *self = (world *)results;
    if (!take_write(&self->writes_left))
        return FL_FAIL(error, "cannot write the metrics");
    if (replace) {
        size_t had = self->metrics.size;
        if (!self->corrupted && had > 0 &&
            (lines->size < had || memcmp(lines->data, self->metrics.data, had) != 0))
            world_violate(self, "a committed round was lost or changed");
        fl_text_free(&self->metrics);
    }
    fl_text_add(&self->metrics, lines->data, lines->size);
    for (int i = 1; i <= self->plan.servers; i++) {
        uint64_t round = 0;
        newest_checkpoint(&self->nodes[i], &round);
        if (round < count_lines(&self->metrics))
            world_violate(self, "round %" PRIu64 " was committed before server %d had it",
                          count_lines(&self->metrics), i - 1);
    }
    return FL_OK;
}

void roles_corrupt_newest_checkpoint(node *self) {
    uint64_t round = 0;
    stored_record *newest = newest_checkpoint(self, &round);
    if (newest)
        newest->corrupt = self->home->corrupted = true;
}

void roles_check_disk(node *self) {
    int checkpoints = 0;
    for (size_t i = 0; i < STORE_RECORDS; i++)
        checkpoints += fl_ends_with(self->disk.records[i].name, ".checkpoint");
    if (checkpoints > FL_JOURNAL_CHECKPOINTS + 1)
        world_violate(self->home, "%s keeps %d checkpoints", fl_peer_format(self->peer).text, checkpoints);
}

static void set_pace(fl_recipe *recipe, const scenario *plan) {
    fl_error error;
    json_t *keys = json_pack("{s:i, s:b}", "federation.over_select", plan->over_select,
                             "federation.balance_work", plan->balanced);
    if (plan->round_timeout > 0)
        json_object_set_new(keys, "federation.round_timeout", json_real(plan->round_timeout));
    if (plan->patient)
        json_object_set_new(keys, "stop.patience", json_integer(1000));
    if (plan->buffer > 0)
        json_object_update_new(
            keys, json_pack("{s:s, s:i}", "strategy.name", "fedbuff", "strategy.buffer", plan->buffer));
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(keys, key, value) {
        require(fl_recipe_set_value(recipe, key, json_incref(value), &error), &error);
    }
    json_decref(keys);
}

static void make_job(world *self) {
    const scenario *plan = &self->plan;
    char recipe[768];
    fl_format(recipe, sizeof recipe,
              "{seed: %" PRIu64
              ", rounds: %d, model: pretend, data: {path: none}, federation: {trainers: %d, per_round: %d,"
              " servers: %d, peer_timeout: %d, join_timeout: %d, give_up_after: 100000}, "
              " privacy: {dp: %s, secure_aggregation: %s}, strategy: %s}",
              plan->seed, plan->rounds, plan->trainers, plan->per_round, plan->servers, plan->gentle ? 60 : 6,
              plan->gentle ? 120 : 10, plan->dp ? plan->dp : "null", plan->masked ? "true" : "false",
              plan->strategy ? plan->strategy : "{}");
    fl_job *job = &self->job;
    fl_error error;
    require(fl_recipe_parse(&job->recipe, recipe, strlen(recipe), "cluster.yaml", &error), &error);
    set_pace(&job->recipe, plan);
    require(fl_recipe_resolve(&job->recipe, false, &error), &error);
    if (plan->one_credit) /* less than a recipe can ask for, since the model is so small */
        job->recipe.federation.transfer_memory = 0;
    require(model_describe(job, plan->typed, &self->initial, &error), &error);
    if (plan->pooled) {
        json_decref(job->card);
        job->card = json_pack("{s:{s:[{s:s}]}}", "preprocessing", "columns", "scaling", "pooled");
    }
    require(fl_journal_open(":memory:", job->id, 1, &self->journal, &error), &error);
}

static void make_keys(world *self) {
    fl_error error;
    for (int id = 0; id < self->plan.trainers; id++) {
        require(fl_key_pair_generate(&self->keys[id], &error), &error);
        self->entries[id].peer = FL_PEER(FL_TRAINER, id);
        memcpy(self->entries[id].signing, self->keys[id].public.signing, FL_KEY_BYTES);
    }
    self->roster = (fl_roster){self->entries, (size_t)self->plan.trainers};
}

void roles_prepare(world *self) {
    make_job(self);
    if (self->plan.masked)
        make_keys(self);
    self->results = (fl_results){.write_metrics = write_metrics, .write_model = write_model};
    int servers = self->plan.servers;
    self->node_count = 1 + servers + self->plan.trainers;
    for (int i = 0; i < self->node_count; i++) {
        node *one = &self->nodes[i];
        one->home = self;
        one->peer = i == 0         ? FL_PEER(FL_SCHEDULER, 0)
                    : i <= servers ? FL_PEER(FL_SERVER, i - 1)
                                   : FL_PEER(FL_TRAINER, i - 1 - servers);
        memory_store_init(&one->disk, &self->writes_left);
        one->stores[0] = &one->disk.store;
        one->learner = (fl_learner){.train = train,
                                    .evaluate = evaluate,
                                    .state_size = sizeof(uint64_t),
                                    .device = "pretend",
                                    .moments = &one->moments};
        int id = (int)one->peer.id;
        one->moments = (fl_moments){self->plan.samples[id], id == self->plan.nan_trainer ? NAN : 1e9 + id, 0};
    }
}

void roles_start(node *self) {
    world *home = self->home;
    uint64_t incarnation = (uint64_t)(home->now * 1e12);
    fl_error error;
    if (self->peer.kind == FL_SCHEDULER) {
        home->results.has_model = home->model != NULL;
        fl_scheduler_settings settings = {.job = &home->job,
                                          .incarnation = incarnation,
                                          .chunk_values = FL_BLOCK_VALUES,
                                          .journal = home->journal,
                                          .roster = home->plan.masked ? &home->roster : NULL,
                                          .store = self->stores[0],
                                          .results = &home->results};
        if (fl_scheduler_new(&settings, &self->machine, &error) != FL_OK) /* as with a corrupt journal */
            world_violate(home, "the scheduler cannot start: %s", error.message);
    } else if (self->peer.kind == FL_SERVER) {
        fl_server_settings settings = {.job = &home->job,
                                       .id = self->peer.id,
                                       .incarnation = incarnation,
                                       .chunk_values = FL_BLOCK_VALUES,
                                       .stores = self->stores,
                                       .store_count = 1,
                                       .load_initial = load_initial,
                                       .context = home};
        require(fl_server_new(&settings, &self->machine, &error), &error);
    } else {
        fl_client_settings settings = {.job = &home->job,
                                       .id = self->peer.id,
                                       .incarnation = incarnation,
                                       .chunk_values = FL_BLOCK_VALUES,
                                       .samples = home->plan.samples[self->peer.id],
                                       .test_samples = self->peer.id % 3 != 2,
                                       .learner = &self->learner,
                                       .store = self->stores[0],
                                       .keyring = {&home->roster, home->keys[self->peer.id].secret.signing},
                                       .save_model = save_model,
                                       .context = self};
        require(fl_client_new(&settings, &self->machine, &error), &error);
    }
}
