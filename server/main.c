/* fl_server: runs one parameter server. */
#include "base/log.h"
#include "job/role.h"
#include "net/host.h"
#include "net/status.h"
#include "server/server.h"
#include "server/storage.h"

typedef struct {
    fl_role_options role;
    const char *ep, *scheduler, *status;
} options;

static const fl_option option_table[] = {
    {"ep", "HOST:PORT", FL_OPTION_TEXT, offsetof(options, ep), "Where to listen (default: the recipe's port)",
     0, 0},
    {"scheduler", "HOST:PORT", FL_OPTION_TEXT, offsetof(options, scheduler),
     "The scheduler (default: network.scheduler)", 0, 0},
    {"status", "HOST:PORT", FL_OPTION_TEXT, offsetof(options, status),
     "Where to serve /status, /metrics and /healthz, or off (default: network.server_status)", 0, 0},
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
    fl_status_page *page;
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
    fl_address status = fl_recipe_server_status(&role->job.recipe, role->self.id);
    FL_TRY(fl_role_service_address("--status", given->status, &status, error));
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
    bool reserved = status.port == scheduler.port || fl_recipe_needs_port(&role->job.recipe, status.port);
    self->page = fl_status_page_offer(&(fl_status_settings){.role = role->self, .job = role->job.recipe.name},
                                      status, reserved, "status", "/status");
    FL_TRY(fl_status_page_follow(self->page, fl_host_loop(self->host), self->machine, fl_server_look, error));
    return fl_host_run(self->host, self->machine, error);
}

static fl_status run_process(const void *given, fl_words operands, fl_error *error) {
    process self = {0};
    fl_status status = run(&self, given, operands.count > 0 ? operands.items[0] : NULL, error);
    fl_host_free(self.host);
    fl_status_page_free(self.page);
    fl_machine_free(self.machine);
    fl_server_stores_free(&self.stores);
    fl_role_free(&self.role);
    return status;
}

int main(int argc, char **argv) {
    return fl_command_main(&command, argc, argv, &(options){0}, run_process);
}
