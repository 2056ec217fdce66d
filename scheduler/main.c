/* fl_scheduler: runs a job's scheduler. */
#include "base/log.h"
#include "job/role.h"
#include "net/host.h"
#include "scheduler/watch/watch.h"

typedef struct {
    fl_role_options role;
    const char *ep, *dashboard;
    double stay;
} options;

static const fl_option option_table[] = {
    {"ep", "HOST:PORT", FL_OPTION_TEXT, offsetof(options, ep),
     "Where to listen (default: network.scheduler's port)", 0, 0},
    {"dashboard", "HOST:PORT", FL_OPTION_TEXT, offsetof(options, dashboard),
     "Where to serve the page, /metrics and /healthz, or off (default: network.dashboard)", 0, 0},
    {"stay", "SECONDS", FL_OPTION_NUMBER, offsetof(options, stay),
     "If the job is already finished, wait this long for trainers that are slow to start", 0, 1e9},
    FL_ROLE_OPTIONS(options),
};

static const fl_command command = {
    .name = "fl_scheduler",
    .operands = "",
    .summary = "Runs a job's rounds and writes its results to job_dir. Run again, it resumes.",
    .example = "fl_scheduler --ep 127.0.0.1:9091",
    .options = option_table,
    .option_count = FL_COUNT(option_table),
};

typedef struct {
    fl_role role;
    fl_job_dir dir;
    fl_folder_store witness;
    fl_host *host;
    fl_machine *machine;
    fl_watch *watch;
} process;

static fl_status run(process *self, const options *given, fl_error *error) {
    fl_role *role = &self->role;
    FL_TRY(fl_role_load(role, &given->role, FL_SCHEDULER, NULL, error));
    fl_address address;
    FL_TRY(fl_role_listen_address(&role->job.recipe.network.scheduler, given->ep, &address, error));
    fl_address dashboard = role->job.recipe.network.dashboard;
    FL_TRY(fl_role_service_address("--dashboard", given->dashboard, &dashboard, error));
    FL_TRY(fl_job_dir_check(&role->job, error));
    FL_TRY(fl_role_claim_state(role, &given->role, error));
    FL_TRY(fl_host_new(fl_role_credentials(role), &self->host, error));
    FL_TRY(fl_host_listen(self->host, &address, error));
    uint64_t incarnation = fl_new_incarnation();
    FL_TRY(fl_job_dir_open(&self->dir, &role->job, role->state.text, incarnation, error));
    FL_TRY(fl_folder_store_init(&self->witness, role->folder.text, error));
    fl_scheduler_settings settings = {.job = &role->job,
                                      .incarnation = incarnation,
                                      .chunk_values = FL_CHUNK_VALUES,
                                      .stay = given->stay,
                                      .epoch = fl_epoch(),
                                      .journal = self->dir.journal,
                                      .store = &self->dir.store.store,
                                      .witness = &self->witness.store,
                                      .roster = &role->roster,
                                      .results = &self->dir.results};
    FL_TRY(fl_scheduler_new(&settings, &self->machine, error));
    FL_TRY(fl_job_dir_begin(&self->dir, error));
    fl_log_name("scheduler");
    fl_role_announce(role);
    fl_log("listening on %s; results go to %s", fl_address_format(&address).text, self->dir.folder.text);
    FL_TRY(
        fl_watch_start(&self->dir, self->machine, fl_host_loop(self->host), dashboard, &self->watch, error));
    return fl_host_run(self->host, self->machine, error);
}

static fl_status run_process(const void *given, fl_words operands, fl_error *error) {
    (void)operands;
    process self = {0};
    fl_status status = run(&self, given, error);
    fl_host_free(self.host);
    fl_watch_end(self.watch, status, error);
    fl_machine_free(self.machine);
    status = fl_job_dir_close(&self.dir, status, status != FL_OK && fl_was_stopped(error), error);
    fl_watch_free(self.watch);
    if (status == FL_OK)
        status = fl_job_dir_print(&self.role.job, false, error);
    fl_role_free(&self.role);
    return status;
}

int main(int argc, char **argv) {
    return fl_command_main(&command, argc, argv, &(options){0}, run_process);
}
