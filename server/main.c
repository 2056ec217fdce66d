/* fl_server: runs one parameter server. */
#include "base/log.h"
#include "job/role.h"
#include "net/host.h"
#include "net/loop.h"
#include "server/server.h"
#include "server/storage.h"

typedef struct {
    fl_role_options role;
    const char *ep, *scheduler;
} options;

static const fl_option option_table[] = {
    {"ep", "HOST:PORT", FL_OPTION_TEXT, offsetof(options, ep), "Where to listen (default: the recipe's port)",
     0, 0},
    {"scheduler", "HOST:PORT", FL_OPTION_TEXT, offsetof(options, scheduler),
     "The scheduler (default: network.scheduler)", 0, 0},
    FL_ROLE_OPTIONS(options),
};

static const fl_command command = {
    .name = "fl_server",
    .operands = "[ID]",
    .summary =
        "Holds one slice of a job's model, sums the trainers' updates to it, and writes its checkpoints.",
    .example = "fl_server 1 --config fl_job_config",
    .max_operands = 1,
    .options = option_table,
    .option_count = FL_COUNT(option_table),
};

typedef struct {
    fl_role role;
    fl_server_stores stores;
    fl_host *host;
    fl_machine *machine;
} process;

static fl_status load_initial(void *context, fl_range slice, float *weights, fl_error *error) {
    const fl_role *role = context;
    fl_path path;
    FL_TRY(fl_path_join(&path, role->folder.text, FL_ROLE_WEIGHTS_FILE, error));
    return fl_initial_slice_read(path.text, slice, weights, error);
}

static fl_status run(process *self, const options *given, const char *id, fl_error *error) {
    fl_role *role = &self->role;
    FL_TRY(fl_role_load(role, &given->role, FL_SERVER, id, error));
    fl_address scheduler;
    fl_address address;
    FL_TRY(fl_role_scheduler_address(role, given->scheduler, &scheduler, error));
    fl_address dialled = fl_recipe_server_address(&role->job.recipe, &scheduler, role->self.id);
    FL_TRY(fl_role_listen_address(&dialled, given->ep, &address, error));
    FL_TRY(fl_role_claim_state(role, &given->role, error));
    FL_TRY(fl_server_stores_open(&self->stores, role->state.text, error));
    FL_TRY(fl_host_new(fl_role_credentials(role), &self->host, error));
    FL_TRY(fl_host_listen(self->host, &address, error));
    FL_TRY(fl_host_dial(self->host, FL_PEER(FL_SCHEDULER, 0), &scheduler, error));
    fl_server_settings settings = {.job = &role->job,
                                   .id = role->self.id,
                                   .incarnation = fl_new_incarnation(),
                                   .chunk_values = FL_CHUNK_VALUES,
                                   .port = address.port,
                                   .stores = self->stores.stores,
                                   .store_count = self->stores.count,
                                   .load_initial = load_initial,
                                   .context = role};
    FL_TRY(fl_server_new(&settings, &self->machine, error));
    fl_log_name(fl_peer_format(role->self).text);
    fl_role_announce(role);
    fl_log("listening on %s; the scheduler is at %s", fl_address_format(&address).text,
           fl_address_format(&scheduler).text);
    return fl_host_run(self->host, self->machine, error);
}

int main(int argc, char **argv) {
    fl_log_name(command.name);
    options given = {0};
    fl_arguments arguments;
    fl_error error;
    fl_status status = fl_command_parse(&command, argc, argv, &given, &arguments, &error);
    if (status == FL_OK && !arguments.answered) {
        process self = {0};
        status =
            run(&self, &given, arguments.operands.count > 0 ? arguments.operands.items[0] : NULL, &error);
        fl_host_free(self.host);
        fl_machine_free(self.machine);
        fl_server_stores_free(&self.stores);
        fl_role_free(&self.role);
    }
    fl_arguments_free(&arguments);
    return fl_log_exit(status, &error);
}
