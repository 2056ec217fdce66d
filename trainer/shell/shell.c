#include "trainer/shell/shell.h"

#include "base/log.h"
#include "job/model_file.h"
#include "net/descriptors.h"
#include "net/loop.h"

#include <inttypes.h>
#include <unistd.h>

static fl_status save_model(void *context, int64_t round, const fl_weights *weights, const fl_scale *scales,
                            fl_error *error) {
    const fl_trainer_shell *shell = context;
    return fl_job_save_model(&shell->role.job, shell->model.text, round, weights->shared, weights->personal,
                             scales, error);
}

static fl_status open_status_page(fl_trainer_shell *shell, fl_error *error) {
    const fl_recipe *recipe = &shell->role.job.recipe;
    const char *flag = shell->options.ep;
    int64_t port = recipe->network.trainer_port == 0 ? 0 : recipe->network.trainer_port + shell->role.self.id;
    if (!flag && port != 0 &&
        (port > UINT16_MAX || port == shell->scheduler.port || fl_recipe_uses_port(recipe, (int)port)))
        shell->displaced = port;
    FL_TRY(fl_role_listen_address(&(fl_address){"127.0.0.1", shell->displaced ? 0 : (int)port}, flag,
                                  &shell->address, error));
    fl_status_settings settings = {.role = shell->role.self, .job = recipe->name};
    fl_status status = fl_status_page_new(&settings, &shell->address, &shell->page, error);
    if (status != FL_OK && !flag)
        fl_error_set(error, "%s. Is trainer %u already running?", error->message, shell->role.self.id);
    return status;
}

fl_status fl_trainer_shell_load(fl_trainer_shell *shell, const fl_trainer_options *options, fl_error *error) {
    *shell = (fl_trainer_shell){.options = *options};
    return fl_role_load(&shell->role, &options->role, FL_TRAINER, options->id, error);
}

fl_status fl_trainer_shell_claim(fl_trainer_shell *shell, fl_error *error) {
    fl_role *role = &shell->role;
    FL_TRY(fl_role_scheduler_address(role, shell->options.scheduler, &shell->scheduler, error));
    FL_TRY(fl_role_claim_state(role, &shell->options.role, error));
    FL_TRY(open_status_page(shell, error));
    FL_TRY(fl_path_join(&shell->model, role->state.text, "model.safetensors", error));
    FL_TRY(fl_folder_store_init(&shell->store, role->state.text, error));
    FL_TRY(fl_folder_store_init(&shell->witness, role->folder.text, error));
    if (!fl_exists(shell->model.text)) /* then it fetches the finished model again */
        FL_TRY(fl_finish_write(&shell->store.store, (fl_finish){0}, error));
    return FL_OK;
}

static fl_status connect_links(fl_trainer_shell *shell, fl_error *error) {
    const fl_recipe *recipe = &shell->role.job.recipe;
    fl_credentials credentials = fl_role_credentials(&shell->role);
    FL_TRY((shell->options.is_guest ? fl_host_new_guest : fl_host_new)(credentials, &shell->host, error));
    FL_TRY(
        fl_status_page_follow(shell->page, fl_host_loop(shell->host), shell->machine, fl_client_look, error));
    for (uint32_t server = 0; server < recipe->federation.servers; server++) {
        fl_address address = fl_recipe_server_address(recipe, &shell->scheduler, server);
        FL_TRY(fl_host_dial(shell->host, FL_PEER(FL_SERVER, server), &address, error));
    }
    return fl_host_dial(shell->host, FL_PEER(FL_SCHEDULER, 0), &shell->scheduler, error);
}

static void announce(const fl_trainer_shell *shell, const fl_client_settings *settings) {
    if (!shell->options.is_guest)
        fl_log_name(fl_peer_format(shell->role.self).text);
    fl_role_announce(&shell->role);
    if (shell->displaced)
        fl_log("port %" PRId64 " belongs to another role or does not exist, so we took a free one",
               shell->displaced);
    char tests[48] = ""; /* a guest only says whether it has any */
    if (!shell->options.is_guest)
        fl_format(tests, sizeof tests, " and %" PRIu64 " test", settings->test_samples);
    fl_log("%" PRIu64 " training%s samples on %s; status at http://%s/status; the scheduler is at %s",
           settings->samples, tests, settings->learner->device, fl_address_format(&shell->address).text,
           fl_address_format(&shell->scheduler).text);
}

fl_status fl_trainer_shell_connect(fl_trainer_shell *shell, fl_learner *learner, uint64_t samples,
                                   uint64_t test_samples, fl_error *error) {
    fl_client_settings settings = {.job = &shell->role.job,
                                   .id = shell->role.self.id,
                                   .incarnation = fl_new_incarnation(),
                                   .chunk_values = FL_CHUNK_VALUES,
                                   .samples = samples,
                                   .test_samples = test_samples,
                                   .learner = learner,
                                   .store = &shell->store.store,
                                   .witness = &shell->witness.store,
                                   .keyring = {&shell->role.roster, shell->role.keys.secret.signing},
                                   .save_model = save_model,
                                   .context = shell};
    FL_TRY(fl_client_new(&settings, &shell->machine, error));
    FL_TRY(connect_links(shell, error));
    announce(shell, &settings);
    return FL_OK;
}

static bool is_own_socket(const void *context, const fl_socket_ends *ends) {
    const fl_trainer_shell *shell = context;
    return (shell->page && fl_socket_end_is(&ends->local, &shell->address)) ||
           (shell->host && fl_host_has_link(shell->host, &ends->remote));
}

void fl_trainer_shell_disown(const fl_trainer_shell *shell) {
    if (shell->role.state_lock >= 0)
        close(shell->role.state_lock);
    fl_sockets_close(is_own_socket, shell);
}

void fl_trainer_shell_free(fl_trainer_shell *shell) {
    fl_host_free(shell->host);
    fl_machine_free(shell->machine);
    fl_status_page_free(shell->page);
    fl_role_free(&shell->role);
}
