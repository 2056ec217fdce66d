#include "tools/fl_sim/sim.h"

#include "base/log.h"
#include "job/claim.h"
#include "net/loop.h"
#include "scheduler/watch/watch.h"
#include "server/server.h"
#include "server/storage.h"
#include "trainer/client/client.h"
#include "trainer/learner/native.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    fl_machine *machine;
    fl_server_stores stores;
    int lock;
} hosted_server;

typedef struct {
    fl_machine *machine;
    fl_folder_store store;
} virtual_trainer;

typedef struct {
    fl_peer from, to;
    fl_packet packet;
} letter;

typedef struct {
    const fl_sim_request *request;
    uint64_t incarnation;
    fl_learner *learner;
    fl_virtual_trainers population;
    fl_loop *loop;
    fl_job_dir dir;
    fl_watch *watch;
    int scheduler_lock;
    fl_machine *scheduler;
    hosted_server servers[FL_MAX_SERVERS];
    size_t server_count;
    virtual_trainer **trainers; /* by id; NULL for most */
    fl_text mail;               /* letters not yet delivered */
} simulation;

static void describe_trainer(void *context, uint32_t trainer, uint64_t *samples, uint64_t *test_samples) {
    const fl_shards *shards = fl_native_learner_shards(((simulation *)context)->learner);
    *samples = fl_shards_train(shards, trainer).count;
    *test_samples = fl_shards_test(shards, trainer).count;
}

static void measure_trainer(void *context, uint32_t trainer, fl_moments *moments) {
    fl_shards_measure(fl_native_learner_shards(((simulation *)context)->learner), trainer, moments);
}

static fl_status load_initial(void *context, fl_range slice, float *weights, fl_error *error) {
    (void)error;
    memcpy(weights, ((simulation *)context)->request->weights + slice.begin,
           (size_t)slice.size * sizeof(float));
    return FL_OK;
}

static void free_trainer(simulation *sim, uint32_t id) {
    if (sim->trainers[id])
        fl_machine_free(sim->trainers[id]->machine);
    free(sim->trainers[id]);
    sim->trainers[id] = NULL;
}

static fl_status create_trainer(simulation *sim, uint32_t id, fl_error *error) {
    virtual_trainer *trainer = sim->trainers[id] = calloc(1, sizeof *trainer);
    if (!trainer)
        return FL_NO_MEMORY(error);
    fl_path state;
    FL_TRY(fl_job_state_folder(sim->request->job, FL_PEER(FL_TRAINER, id), &state, error));
    FL_TRY(fl_folder_store_init(&trainer->store, state.text, error));
    fl_client_settings settings = {.job = sim->request->job,
                                   .id = id,
                                   .incarnation = sim->incarnation,
                                   .chunk_values = FL_CHUNK_VALUES,
                                   .is_virtual = true,
                                   .learner = sim->learner,
                                   .store = &trainer->store.store};
    describe_trainer(sim, id, &settings.samples, &settings.test_samples);
    return fl_client_new(&settings, &trainer->machine, error);
}

/* NULL if the letter is for a trainer that no longer exists. An order brings one into being. */
static fl_machine *recipient(simulation *sim, const letter *next) {
    if (next->to.kind != FL_TRAINER)
        return next->to.kind == FL_SERVER ? sim->servers[next->to.id].machine : sim->scheduler;
    fl_error error;
    if (!sim->trainers[next->to.id] && next->from.kind == FL_SCHEDULER &&
        create_trainer(sim, next->to.id, &error) != FL_OK)
        fl_end(sim->scheduler, FL_FAILED, "trainer%u: %s", next->to.id, error.message);
    return sim->trainers[next->to.id] ? sim->trainers[next->to.id]->machine : NULL;
}

/* What the message would take between sites, and so with the cipher. */
static size_t wire_size(const fl_packet *packet) {
    return fl_packet_wire_size(packet, true);
}

static void perform(simulation *sim, fl_machine *machine, fl_action *action) {
    if (action->type == FL_ACTION_SEND) {
        fl_machine_count(machine, action->peer, 0, wire_size(&action->packet));
        fl_text_add(&sim->mail, &(letter){machine->self, action->peer, action->packet}, sizeof(letter));
        if (sim->mail.failed)
            fl_end(sim->scheduler, FL_FAILED, "out of memory");
        else
            action->packet = (fl_packet){0};
    } else if (action->type == FL_ACTION_START) {
        fl_loop_submit(sim->loop, action->task);
    } else if (action->type == FL_ACTION_PROGRESS) {
        fl_log_progress(action->fraction, action->text);
    } else if (action->type == FL_ACTION_LOG &&
               machine->self.kind != FL_SERVER) { /* the scheduler repeats those */
        fl_log("%s", action->text);
    }
}

static void settle(simulation *sim, fl_machine *machine) {
    for (size_t i = 0; i < machine->action_count; i++)
        perform(sim, machine, &machine->actions[i]);
    fl_machine_clear_actions(machine);
    /* Nothing here is started again, so one role's failure is the run's, unless the scheduler asked for it.
     */
    if (machine->ended && machine->status != FL_OK && !machine->dismissed)
        fl_end(sim->scheduler, machine->status, "%s: %s", fl_peer_format(machine->self).text,
               machine->error.message);
    if (machine->self.kind == FL_TRAINER && fl_client_is_idle(machine))
        free_trainer(sim, machine->self.id);
}

static void deliver_mail(simulation *sim) {
    for (size_t at = 0; at < sim->mail.size; at += sizeof(letter)) {
        letter next;
        memcpy(&next, sim->mail.data + at, sizeof next);
        fl_machine *machine = sim->scheduler->ended ? NULL : recipient(sim, &next);
        if (machine) {
            fl_machine_count(machine, next.from, wire_size(&next.packet), 0);
            fl_machine_receive(machine, fl_now(), next.from, &next.packet);
            settle(sim, machine);
        }
        fl_packet_release(&next.packet);
    }
    sim->mail.size = 0;
    if (sim->scheduler->ended)
        fl_loop_stop(sim->loop);
    else /* no letter is lost here, so only the scheduler has deadlines */
        fl_loop_wake_at(sim->loop, sim->scheduler->wake_at);
}

static void on_timer(void *context) {
    simulation *sim = context;
    fl_machine_wake(sim->scheduler, fl_now());
    settle(sim, sim->scheduler);
    deliver_mail(sim);
}

static void on_done(void *context, fl_task *task) {
    fl_machine_task_done(task->machine, fl_now(), task);
    settle(context, task->machine);
    deliver_mail(context);
}

static fl_status create_servers(simulation *sim, fl_error *error) {
    const fl_job *job = sim->request->job;
    for (uint32_t id = 0; id < job->recipe.federation.servers; id++) {
        hosted_server *server = &sim->servers[sim->server_count++];
        server->lock = -1;
        fl_path state;
        FL_TRY(fl_job_state_folder(job, FL_PEER(FL_SERVER, id), &state, error));
        FL_TRY(fl_claim(job, state.text, &server->lock, error));
        FL_TRY(fl_server_stores_open(&server->stores, state.text, error));
        fl_server_settings settings = {.job = job,
                                       .id = id,
                                       .incarnation = sim->incarnation,
                                       .chunk_values = FL_CHUNK_VALUES,
                                       .in_process = true,
                                       .stores = server->stores.stores,
                                       .store_count = server->stores.count,
                                       .load_initial = load_initial,
                                       .context = sim};
        FL_TRY(fl_server_new(&settings, &server->machine, error));
    }
    return FL_OK;
}

static fl_status create_scheduler(simulation *sim, int workers, fl_error *error) {
    const fl_job *job = sim->request->job;
    fl_path state;
    FL_TRY(fl_job_state_folder(job, FL_PEER(FL_SCHEDULER, 0), &state, error));
    FL_TRY(fl_claim(job, state.text, &sim->scheduler_lock, error));
    FL_TRY(fl_job_dir_open(&sim->dir, job, state.text, sim->incarnation, error));
    /* Two more than the workers, so that one is always ready to start while another uploads. */
    sim->population = (fl_virtual_trainers){describe_trainer, sim, (size_t)workers + 2, measure_trainer};
    fl_scheduler_settings settings = {.job = job,
                                      .incarnation = sim->incarnation,
                                      .chunk_values = FL_CHUNK_VALUES,
                                      .epoch = fl_epoch(),
                                      .journal = sim->dir.journal,
                                      .store = &sim->dir.store.store,
                                      .results = &sim->dir.results,
                                      .virtual_trainers = &sim->population};
    return fl_scheduler_new(&settings, &sim->scheduler, error);
}

static fl_status run(simulation *sim, fl_error *error) {
    const fl_job *job = sim->request->job;
    int workers = (int)FL_MIN(sim->request->workers, job->recipe.federation.trainers);
    sim->trainers = calloc((size_t)job->recipe.federation.trainers, sizeof(virtual_trainer *));
    if (!sim->trainers)
        return FL_NO_MEMORY(error);
    FL_TRY(fl_native_learner_new(&(fl_native_settings){.job = job, .everyone = true, .workers = workers},
                                 &sim->learner, error));
    FL_TRY(fl_sim_clear_the_way(sim->request, error));
    FL_TRY(create_scheduler(sim, workers, error));
    FL_TRY(create_servers(sim, error));
    fl_loop_settings loop = {.threads = {[FL_LANE_TRAIN] = workers, [FL_LANE_SUM] = 1, [FL_LANE_DISK] = 2},
                             .context = sim,
                             .on_timer = on_timer,
                             .on_done = on_done};
    FL_TRY(fl_loop_new(&loop, &sim->loop, error));
    FL_TRY(fl_job_dir_begin(&sim->dir, error));
    fl_log("job %s: %" PRId64 " virtual trainers, %d at a time on %s; results go to %s", job->recipe.name,
           job->recipe.federation.trainers, workers, sim->learner->device, sim->dir.folder.text);
    fl_native_learner_announce(sim->learner);
    fl_address dashboard = job->recipe.network.dashboard;
    if (!fl_recipe_is_overridden(&job->recipe, "network.dashboard") && !fl_address_is_off(&dashboard))
        dashboard = (fl_address){"127.0.0.1", 0};
    FL_TRY(fl_watch_start(&sim->dir, sim->scheduler, sim->loop, dashboard, &sim->watch, error));
    for (size_t id = 0; id < sim->server_count; id++) {
        fl_machine_wake(sim->servers[id].machine, fl_now());
        settle(sim, sim->servers[id].machine);
    }
    on_timer(sim);
    fl_status status = fl_loop_run(sim->loop, error);
    fl_log_progress(-1, "");
    FL_TRY(status);
    *error = sim->scheduler->error;
    return sim->scheduler->status;
}

fl_status fl_sim_virtual(const fl_sim_request *request, fl_error *error) {
    simulation sim = {.request = request, .incarnation = fl_new_incarnation(), .scheduler_lock = -1};
    fl_status status = run(&sim, error);
    fl_loop_free(sim.loop);
    fl_watch_end(sim.watch, status, error);
    for (uint32_t id = 0; sim.trainers && id < request->job->recipe.federation.trainers; id++)
        if (sim.trainers[id])
            free_trainer(&sim, id);
    for (hosted_server *server = sim.servers; server < sim.servers + sim.server_count; server++) {
        fl_machine_free(server->machine);
        fl_server_stores_free(&server->stores);
        if (server->lock >= 0)
            close(server->lock);
    }
    fl_machine_free(sim.scheduler);
    status = fl_job_dir_close(&sim.dir, status, status != FL_OK && fl_was_stopped(error), error);
    if (sim.scheduler_lock >= 0)
        close(sim.scheduler_lock);
    fl_watch_free(sim.watch);
    fl_native_learner_free(sim.learner);
    fl_text_free(&sim.mail);
    free(sim.trainers);
    return status;
}
