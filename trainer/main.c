/* fl_trainer: runs one trainer. */
#include "base/log.h"
#include "job/model_file.h"
#include "job/role.h"
#include "net/host.h"
#include "net/loop.h"
#include "net/status.h"
#include "self_test.h"
#include "trainer/client/client.h"
#include "trainer/learner/native.h"

#include <inttypes.h>

typedef struct {
    fl_role_options role;
    const char *ep, *scheduler, *data, *test, *columns, *layout, *device;
    int64_t threads;
} options;

static const fl_option option_table[] = {
    {"ep", "HOST:PORT", FL_OPTION_TEXT, offsetof(options, ep),
     "Where to serve GET /status (default: loopback, trainer_port + ID)", 0, 0},
    {"scheduler", "HOST:PORT", FL_OPTION_TEXT, offsetof(options, scheduler),
     "The scheduler (default: network.scheduler)", 0, 0},
    {"data", "PATH", FL_OPTION_TEXT, offsetof(options, data),
     "This trainer's whole shard (default: data.path)", 0, 0},
    {"test", "PATH", FL_OPTION_TEXT, offsetof(options, test),
     "Its test data (default: data.test, or the shard's own)", 0, 0},
    FL_COLUMNS_OPTION(options),
    FL_LAYOUT_OPTION(options),
    {"device", "DEVICE", FL_OPTION_TEXT, offsetof(options, device),
     "auto, cpu, cuda or cuda:N (default: local.device)", 0, 0},
    {"threads", "N", FL_OPTION_INTEGER, offsetof(options, threads),
     "Training threads (default: local.threads)", 1, 1024},
    FL_ROLE_OPTIONS(options),
};

static const fl_command command = {
    .name = "fl_trainer",
    .operands = "ID",
    .summary = "Trains a job's model on this site's data. Only updates and summed metrics leave the site.\n"
               "With no ID, fl_trainer --self-test checks a device; it has its own --help.",
    .example = "fl_trainer 2 --config trainer2 --data /data/digits",
    .min_operands = 1,
    .max_operands = 1,
    .options = option_table,
    .option_count = FL_COUNT(option_table),
};

typedef struct {
    fl_role role;
    fl_path model;
    fl_folder_store store;
    fl_status_page *page;
    fl_learner *learner;
    fl_host *host;
    fl_machine *machine;
} process;

static void show_status(process *self, fl_client_status status) {
    fl_status_page_set(self->page, "{\"id\": %u, \"state\": \"%s\", \"round\": %" PRId64 "}",
                       self->role.self.id, status.state, status.round);
}

static void follow_machine(void *context) {
    process *self = context;
    show_status(self, fl_client_describe(self->machine));
}

static fl_status save_model(void *context, int64_t round, const fl_weights *weights, fl_error *error) {
    const process *self = context;
    return fl_job_save_model(&self->role.job, self->model.text, round, weights->shared, weights->personal,
                             error);
}

/* `*displaced` receives the port that it should have had, if that is another role's. */
static fl_status open_status_page(process *self, const char *flag, const fl_address *scheduler,
                                  fl_address *address, int64_t *displaced, fl_error *error) {
    const fl_recipe *recipe = &self->role.job.recipe;
    int64_t port = recipe->network.trainer_port == 0 ? 0 : recipe->network.trainer_port + self->role.self.id;
    if (!flag && port != 0 &&
        (port > UINT16_MAX || port == scheduler->port || fl_recipe_uses_port(recipe, (int)port)))
        *displaced = port;
    FL_TRY(
        fl_role_listen_address(&(fl_address){"127.0.0.1", *displaced ? 0 : (int)port}, flag, address, error));
    fl_status status = fl_status_page_new(address, &self->page, error);
    if (status == FL_OK)
        show_status(self, (fl_client_status){"loading", 0});
    else if (!flag)
        fl_error_set(error, "%s. Is trainer %u already running?", error->message, self->role.self.id);
    return status;
}

static fl_status connect_links(process *self, const fl_address *scheduler, fl_error *error) {
    const fl_recipe *recipe = &self->role.job.recipe;
    FL_TRY(fl_host_new(fl_role_credentials(&self->role), &self->host, error));
    fl_host_observe(self->host, follow_machine, self);
    for (uint32_t server = 0; server < recipe->federation.servers; server++) {
        fl_address address = fl_recipe_server_address(recipe, scheduler, server);
        FL_TRY(fl_host_dial(self->host, FL_PEER(FL_SERVER, server), &address, error));
    }
    return fl_host_dial(self->host, FL_PEER(FL_SCHEDULER, 0), scheduler, error);
}

static fl_status run(process *self, const options *given, const char *id, fl_error *error) {
    fl_role *role = &self->role;
    FL_TRY(fl_role_load(role, &given->role, FL_TRAINER, id, error));
    if (fl_recipe_is_external(&role->job.recipe))
        return FL_REJECT(error, "this job's model is external: fl_trainer trains only built-in models, so "
                                "run the site's own training program");
    fl_address scheduler;
    fl_address address;
    int64_t displaced = 0;
    FL_TRY(fl_role_scheduler_address(role, given->scheduler, &scheduler, error));
    FL_TRY(fl_role_claim_state(role, &given->role, error));
    FL_TRY(open_status_page(self, given->ep, &scheduler, &address, &displaced, error));
    FL_TRY(fl_path_join(&self->model, role->state.text, "model.safetensors", error));
    FL_TRY(fl_folder_store_init(&self->store, role->state.text, error));
    if (!fl_exists(self->model.text)) /* then it fetches the finished model again */
        FL_TRY(fl_finish_write(&self->store.store, (fl_finish){0}, error));
    fl_native_settings learning = {.job = &role->job,
                                   .trainer = role->self.id,
                                   .workers = 1,
                                   .data = given->data,
                                   .test = given->test,
                                   .columns = given->columns,
                                   .layout = given->layout,
                                   .device = given->device,
                                   .threads = (int)given->threads};
    FL_TRY(fl_native_learner_new(&learning, &self->learner, error));
    const fl_shards *shards = fl_native_learner_shards(self->learner);
    fl_client_settings settings = {.job = &role->job,
                                   .id = role->self.id,
                                   .incarnation = fl_new_incarnation(),
                                   .chunk_values = FL_CHUNK_VALUES,
                                   .samples = fl_shards_train(shards, role->self.id).count,
                                   .test_samples = fl_shards_test(shards, role->self.id).count,
                                   .learner = self->learner,
                                   .store = &self->store.store,
                                   .save_model = save_model,
                                   .context = self};
    FL_TRY(fl_client_new(&settings, &self->machine, error));
    FL_TRY(connect_links(self, &scheduler, error));
    fl_log_name(fl_peer_format(role->self).text);
    fl_role_announce(role);
    if (displaced)
        fl_log("port %" PRId64 " belongs to another role or does not exist, so we took a free one",
               displaced);
    fl_log("%" PRIu64 " training and %" PRIu64
           " test samples on %s; status at http://%s/status; the scheduler is at %s",
           settings.samples, settings.test_samples, self->learner->device, fl_address_format(&address).text,
           fl_address_format(&scheduler).text);
    fl_native_learner_announce(self->learner);
    return fl_host_run(self->host, self->machine, error);
}

int main(int argc, char **argv) {
    fl_log_name(command.name);
    options given = {0};
    fl_arguments arguments;
    fl_error error;
    if (fl_self_test_is_asked(argc, argv))
        return fl_log_exit(fl_self_test_command(argc, argv, &error), &error);
    fl_status status = fl_command_parse(&command, argc, argv, &given, &arguments, &error);
    if (status == FL_OK && !arguments.answered) {
        process self = {0};
        status = run(&self, &given, arguments.operands.items[0], &error);
        fl_host_free(self.host);
        fl_machine_free(self.machine);
        fl_native_learner_free(self.learner);
        fl_status_page_free(self.page);
        fl_role_free(&self.role);
    }
    fl_arguments_free(&arguments);
    return fl_log_exit(status, &error);
}
