#include "trainer/learner/native.h"

#include "base/random.h"
#include "nn/network.h"
#include "nn/schedule.h"
#include "trainer/learner/card.h"
#include "trainer/learner/rates.h"
#include "trainer/learner/task.h"

#include <stdlib.h>
#include <string.h>

enum { EVALUATION_BATCH = 64 };

/* What one worker trains with. */
typedef struct {
    fl_network *network;
    fl_batcher *batcher;
    float *whole;          /* see fl_turn_room */
    uint32_t *order;       /* room for the largest shard */
    uint32_t *frequencies; /* one for each item; NULL without a vocabulary */
} engine;

typedef struct {
    fl_learner learner;
    const fl_recipe *recipe;
    fl_graph *graph;
    fl_data_shape shape;
    double *rate_multipliers;
    fl_shards *shards;
    size_t engine_count;
    engine engines[];
} native;

static bool trains(const fl_recipe *recipe) {
    return recipe->local.epochs != 0 && recipe->local.steps != 0;
}

static double learning_rate(const fl_recipe *recipe, const fl_turn *turn) {
    fl_schedule schedule = {.name = recipe->local.schedule.name,
                            .warmup = recipe->local.schedule.warmup,
                            .every = recipe->local.schedule.every,
                            .length = recipe->local.schedule.length > 0 ? recipe->local.schedule.length
                                                                        : turn->rounds,
                            .factor = recipe->local.schedule.factor,
                            .floor = recipe->local.schedule.floor};
    return recipe->local.lr * fl_schedule_factor(&schedule, turn->round);
}

static void list_samples(uint32_t *list, fl_samples samples, size_t first, size_t count) {
    for (size_t i = 0; i < count; i++)
        list[i] = samples.indices ? samples.indices[first + i] : (uint32_t)(first + i);
}

/* A trainer's batches form one endless sequence: pass after pass over its shard, each shuffled by its number.
 * A turn takes the next stretch of it, so the place to go on from follows from the turns that have counted.
 */
static fl_status run_steps(const native *self, const engine *worker, const fl_turn *turn, fl_error *error) {
    const fl_recipe *recipe = self->recipe;
    fl_samples samples = fl_shards_train(self->shards, turn->trainer);
    size_t batch_size = (size_t)recipe->local.batch_size;
    uint64_t per_pass = (samples.count + batch_size - 1) / batch_size;
    uint64_t steps =
        recipe->local.steps >= 0 ? (uint64_t)recipe->local.steps : (uint64_t)recipe->local.epochs * per_pass;
    uint64_t first = (uint64_t)turn->turns * steps;
    double rate = learning_rate(recipe, turn);
    for (uint64_t step = first; per_pass > 0 && step < first + steps && !atomic_load(turn->cancelled);
         step++) {
        size_t start = step % per_pass * batch_size;
        if (start == 0 || step == first) {
            fl_random random =
                fl_random_stream((uint64_t)recipe->seed, "batches", turn->trainer, step / per_pass);
            list_samples(worker->order, samples, 0, samples.count);
            fl_random_shuffle(&random, worker->order, samples.count);
        }
        fl_batch batch = fl_batcher_gather(worker->batcher, samples.dataset, worker->order + start,
                                           FL_MIN(batch_size, samples.count - start));
        FL_TRY(fl_network_train(worker->network, &batch, rate, error));
    }
    return FL_OK;
}

/* A network serves many trainers, so what it draws must be set afresh for each turn. */
static fl_status seed_turn(const native *self, const engine *worker, const fl_turn *turn, fl_error *error) {
    fl_network_seed(worker->network, fl_random_stream((uint64_t)self->recipe->seed, "network", turn->trainer,
                                                      (uint64_t)turn->round));
    if (!worker->frequencies)
        return FL_OK;
    fl_samples samples = fl_shards_train(self->shards, turn->trainer);
    memset(worker->frequencies, 0, (size_t)self->shape.classes * sizeof *worker->frequencies);
    fl_dataset_count_items(samples.dataset, samples.indices, samples.count, worker->frequencies);
    return fl_network_set_frequencies(worker->network, worker->frequencies, error);
}

static fl_status report_totals(const native *self, const fl_turn *turn, bool training, fl_error *error) {
    fl_totals totals;
    fl_figure figures[FL_MAX_FIGURES];
    FL_TRY(fl_network_take_totals(self->engines[turn->worker].network, &totals, error));
    size_t count = fl_task_type_of(self->shape.kind)->figures(&totals, training, figures);
    for (size_t i = 0; i < count; i++)
        fl_metrics_add(turn->metrics, figures[i].name, figures[i].sum, figures[i].count);
    return FL_OK;
}

static fl_status train(fl_learner *learner, const fl_turn *turn, fl_error *error) {
    const native *self = (native *)learner;
    if (!trains(self->recipe)) {
        memset(turn->delta, 0, (size_t)turn->parts->size * sizeof(float));
        return FL_OK;
    }
    const engine *worker = &self->engines[turn->worker];
    FL_TRY(fl_network_set_weights(worker->network, fl_turn_unpack(turn, worker->whole), error));
    FL_TRY(fl_network_set_state(worker->network, turn->has_state ? turn->state : NULL, error));
    FL_TRY(seed_turn(self, worker, turn, error));
    FL_TRY(run_steps(self, worker, turn, error));
    float *trained = worker->whole ? worker->whole : turn->delta;
    FL_TRY(fl_network_get_weights(worker->network, trained, error));
    fl_turn_pack(turn, trained);
    if (turn->state)
        FL_TRY(fl_network_get_state(worker->network, turn->state, error));
    return report_totals(self, turn, true, error);
}

static fl_status evaluate(fl_learner *learner, const fl_turn *turn, fl_error *error) {
    const native *self = (native *)learner;
    const engine *worker = &self->engines[turn->worker];
    if (!worker->network)
        return FL_FAIL(error, "the scheduler asks for an evaluation, which this job does not have");
    fl_samples samples = fl_shards_test(self->shards, turn->trainer);
    FL_TRY(fl_network_set_weights(worker->network, fl_turn_unpack(turn, worker->whole), error));
    for (size_t start = 0; start < samples.count && !atomic_load(turn->cancelled);
         start += EVALUATION_BATCH) {
        uint32_t list[EVALUATION_BATCH];
        size_t count = FL_MIN(EVALUATION_BATCH, samples.count - start);
        list_samples(list, samples, start, count);
        fl_batch batch = fl_batcher_gather(worker->batcher, samples.dataset, list, count);
        FL_TRY(fl_network_evaluate(worker->network, &batch, error));
    }
    return report_totals(self, turn, false, error);
}

static fl_status make_engines(native *self, const fl_native_settings *settings, fl_error *error) {
    const fl_recipe *recipe = self->recipe;
    size_t largest = fl_shards_largest(self->shards);
    FL_TRY(fl_rate_multipliers_find(recipe->local.lr_multipliers, fl_graph_layout(self->graph),
                                    &self->rate_multipliers, error));
    fl_optimizer_settings optimizer = {.name = recipe->local.optimizer,
                                       .momentum = recipe->local.momentum,
                                       .weight_decay = recipe->local.weight_decay,
                                       .beta1 = recipe->local.beta1,
                                       .beta2 = recipe->local.beta2,
                                       .epsilon = recipe->local.epsilon,
                                       .clip = recipe->local.clip,
                                       .rate_multipliers = self->rate_multipliers};
    fl_network_settings network = {
        .device = settings->device ? settings->device : recipe->local.device,
        .threads = settings->threads > 0 ? settings->threads : (int)recipe->local.threads,
        .max_batch = FL_MAX(FL_MIN(recipe->local.batch_size, (int64_t)largest), EVALUATION_BATCH),
        .optimizer = trains(recipe) ? &optimizer : NULL};
    int64_t clicks = fl_shards_most_clicks(self->shards, (size_t)network.max_batch);
    network.max_clicks = FL_MAX(clicks, 2);
    for (engine *worker = self->engines; worker < self->engines + self->engine_count; worker++) {
        FL_TRY(fl_network_new(self->graph, &network, &worker->network, error));
        FL_TRY(fl_batcher_new(&self->shape, network.max_batch, &worker->batcher, error));
        FL_TRY(fl_turn_room(&settings->job->parts, &worker->whole, error));
        worker->order = calloc(largest + 1, sizeof *worker->order);
        if (self->shape.vocabulary)
            worker->frequencies = calloc((size_t)self->shape.classes, sizeof *worker->frequencies);
        if (!worker->order || (self->shape.vocabulary && !worker->frequencies))
            return FL_NO_MEMORY(error);
    }
    self->learner.device = fl_network_device(self->engines[0].network);
    if (recipe->local.keep_optimizer && trains(recipe))
        self->learner.state_size = fl_network_state_size(self->engines[0].network);
    return FL_OK;
}

static fl_status match_job(fl_graph *graph, const fl_layout *layout, fl_error *error) {
    if (fl_layout_compare(fl_graph_layout(graph), layout, error) != FL_OK)
        return FL_REJECT(error, "the model that we build is not the job's: %s", error->message);
    for (size_t i = 0; i < layout->count; i++)
        if (layout->tensors[i].kind == FL_TENSOR_FROZEN)
            fl_graph_freeze(graph, i);
    return FL_OK;
}

static fl_status prepare(native *self, const fl_native_settings *settings, fl_error *error) {
    fl_shards_request request = {.recipe = self->recipe,
                                 .everyone = settings->everyone,
                                 .trainer = settings->trainer,
                                 .data = settings->data,
                                 .test = settings->test,
                                 .columns = settings->columns,
                                 .layout = settings->layout};
    if (settings->device && !fl_device_is_valid(settings->device))
        return FL_REJECT(error, "--device must be auto, cpu, cuda or cuda:N, not '%s'", settings->device);
    FL_TRY(fl_card_build(settings->job->card, &self->graph, &self->shape, error));
    request.shape = self->shape;
    FL_TRY(match_job(self->graph, &settings->job->layout, error));
    FL_TRY(fl_shards_load(&request, &self->shards, error));
    bool idle = !trains(self->recipe) && self->recipe->evaluate.every == 0;
    return idle ? FL_OK : make_engines(self, settings, error);
}

fl_status fl_native_learner_new(const fl_native_settings *settings, fl_learner **learner, fl_error *error) {
    native *self = calloc(1, sizeof *self + (size_t)settings->workers * sizeof(engine));
    if (!self)
        return FL_NO_MEMORY(error);
    self->learner = (fl_learner){.train = train, .evaluate = evaluate, .device = "none"};
    self->recipe = &settings->job->recipe;
    self->engine_count = (size_t)settings->workers;
    fl_status status = prepare(self, settings, error);
    if (status == FL_OK)
        *learner = &self->learner;
    else
        fl_native_learner_free(&self->learner);
    return status;
}

void fl_native_learner_free(fl_learner *learner) {
    native *self = (native *)learner;
    if (!self)
        return;
    for (engine *worker = self->engines; worker < self->engines + self->engine_count; worker++) {
        fl_network_free(worker->network);
        fl_batcher_free(worker->batcher);
        free(worker->whole);
        free(worker->order);
        free(worker->frequencies);
    }
    fl_shards_free(self->shards);
    fl_graph_free(self->graph);
    fl_data_shape_free(&self->shape);
    free(self->rate_multipliers);
    free(self);
}

const fl_shards *fl_native_learner_shards(const fl_learner *learner) {
    return ((const native *)learner)->shards;
}
