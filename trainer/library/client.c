/* A client's life: options, opening, connecting and closing. */
#include "state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

_Static_assert((int)FLURRY_FAILED == (int)FL_FAILED && (int)FLURRY_INVALID == (int)FL_INVALID,
               "statuses pass through");

/* `flag` is fl_trainer's, which messages from the code that we share with it may name. */
static const struct {
    const char *name, *variable, *flag;
} settings[FL_SETTINGS] = {[FL_SET_ID] = {"id", "FLURRY_TRAINER_ID", NULL},
                           [FL_SET_CONFIG] = {"config", "FLURRY_CONFIG", "--config"},
                           [FL_SET_STATE] = {"state", "FLURRY_STATE", "--state"},
                           [FL_SET_SCHEDULER] = {"scheduler", "FLURRY_SCHEDULER", "--scheduler"},
                           [FL_SET_EP] = {"ep", "FLURRY_EP", "--ep"},
                           [FL_SET_DEVICE] = {"device", NULL, NULL}};

const char *flurry_version(void) {
    return FL_VERSION;
}

static void name_variables(fl_error *error) {
    for (size_t i = 0; i < FL_SETTINGS; i++) {
        fl_error old = *error;
        const char *flag = settings[i].flag ? strstr(old.message, settings[i].flag) : NULL;
        const char *rest = flag ? flag + strlen(settings[i].flag) : NULL;
        if (flag && (flag == old.message || flag[-1] == ' ') && strchr(" :", *rest))
            fl_error_set(error, "%.*s%s%s", (int)(flag - old.message), old.message, settings[i].variable,
                         rest);
    }
}

flurry_status fl_library_answer(flurry_client *client, fl_status status) {
    if (status != FL_OK) {
        name_variables(&client->error);
        fl_make_printable(client->error.message);
    }
    return (flurry_status)status;
}

fl_status fl_library_expect(flurry_client *client, fl_stage stage, const char *call) {
    static const char *const reasons[] = {[FL_STAGE_NEW] = "is not connected",
                                          [FL_STAGE_OPEN] = "is open, but not connected",
                                          [FL_STAGE_CONNECTED] = "is already connected",
                                          [FL_STAGE_LEFT] = "has left the job, or failed to join it",
                                          [FL_STAGE_DISOWNED] =
                                              "belongs to the process that this one was forked from"};
    return client->stage == stage
               ? FL_OK
               : FL_REJECT(&client->error, "%s: the client %s", call, reasons[client->stage]);
}

const char *flurry_error(const flurry_client *client) {
    return client ? client->error.message : "out of memory";
}

flurry_client *flurry_new(void) {
    flurry_client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    client->learner = (fl_learner){
        .train = fl_library_offer_training, .evaluate = fl_library_offer_evaluation, .is_foreign = true};
    atomic_init(&client->bell, -1);
    pthread_mutex_init(&client->lock, NULL);
    pthread_cond_init(&client->changed, NULL);
    client->locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    client->bindings.indexes = json_object();
    if (client->locale && client->bindings.indexes)
        return client;
    flurry_close(client);
    return NULL;
}

static fl_status keep_setting(flurry_client *client, size_t which, const char *value) {
    free(client->settings[which]);
    client->settings[which] = value ? strdup(value) : NULL;
    return !value || client->settings[which] ? FL_OK : FL_NO_MEMORY(&client->error);
}

static fl_status set(flurry_client *client, const char *option, const char *value) {
    FL_TRY(fl_library_expect(client, FL_STAGE_NEW, "flurry_set"));
    for (size_t i = 0; option && i < FL_SETTINGS; i++)
        if (strcmp(option, settings[i].name) == 0)
            return keep_setting(client, i, value);
    return FL_REJECT(&client->error, "there is no option '%s'; flurry.h lists them", option ? option : "");
}

flurry_status flurry_set(flurry_client *client, const char *option, const char *value) {
    return fl_library_answer(client, set(client, option, value));
}

void flurry_on_log(flurry_client *client, void (*log)(const char *line, void *context), void *context) {
    client->log = log;
    client->log_context = context;
}

/* Taking the parent folder for trainer 0's would have every site join as that one. */
static fl_status require_id(const char *config, fl_error *error) {
    fl_path own;
    FL_TRY(fl_path_join(&own, config ? config : "fl_job_config", FL_ROLE_FILE, error));
    if (fl_exists(own.text))
        return FL_OK;
    if (config && !fl_is_folder(config))
        return FL_REJECT(error,
                         "there is no folder %s; run fl_jobgen, or name the trainer's folder with --config",
                         config);
    return FL_REJECT(error, "no trainer id was given: pass one, set FLURRY_TRAINER_ID, or run this under "
                            "`fl_sim RECIPE --processes -- COMMAND`");
}

static fl_status load(flurry_client *client) {
    char *const *given = client->settings;
    for (size_t i = 0; i < FL_SETTINGS; i++) {
        const char *value = settings[i].variable ? getenv(settings[i].variable) : NULL;
        if (!given[i] && value && value[0])
            FL_TRY(keep_setting(client, i, value));
    }
    if (!given[FL_SET_ID])
        FL_TRY(require_id(given[FL_SET_CONFIG], &client->error));
    client->learner.device = given[FL_SET_DEVICE] ? given[FL_SET_DEVICE] : "cpu";
    fl_trainer_options options = {.role = {given[FL_SET_CONFIG], given[FL_SET_STATE]},
                                  .id = given[FL_SET_ID],
                                  .ep = given[FL_SET_EP],
                                  .scheduler = given[FL_SET_SCHEDULER],
                                  .is_guest = true};
    fl_status status = fl_trainer_shell_load(&client->shell, &options, &client->error);
    if (status == FL_OK)
        status = fl_library_describe(client);
    if (status == FL_OK)
        client->stage = FL_STAGE_OPEN;
    else
        fl_trainer_shell_free(&client->shell);
    return status;
}

flurry_status flurry_open(flurry_client *client, const flurry_job **job) {
    locale_t theirs = uselocale(client->locale);
    fl_status status = client->stage == FL_STAGE_NEW ? load(client) : FL_OK;
    uselocale(theirs);
    if (job)
        *job = status == FL_OK ? &client->job : NULL;
    return fl_library_answer(client, status);
}

static fl_status join_job(flurry_client *client, uint64_t samples, uint64_t test_samples) {
    FL_TRY((fl_status)flurry_open(client, NULL));
    FL_TRY(fl_library_expect(client, FL_STAGE_OPEN, "flurry_connect"));
    if (samples > UINT32_MAX)
        return FL_REJECT(&client->error, "a trainer may have up to %" PRIu32 " samples, not %" PRIu64,
                         UINT32_MAX, samples);
    FL_TRY(fl_library_match(client));
    client->samples = samples;
    client->test_samples = test_samples;
    return fl_library_start(client);
}

flurry_status flurry_connect(flurry_client *client, uint64_t samples, uint64_t test_samples) {
    return fl_library_answer(client, join_job(client, samples, test_samples));
}

void flurry_fail(flurry_client *client, const char *reason) {
    if (client->stage != FL_STAGE_CONNECTED)
        return;
    fl_error_set(&client->failure, "%s", reason && reason[0] ? reason : "it gave no reason");
    fl_library_stop(client);
}

void flurry_close(flurry_client *client) {
    if (!client || client->stage == FL_STAGE_DISOWNED) /* its threads were in the middle of things */
        return;
    if (client->stage == FL_STAGE_CONNECTED)
        fl_library_stop(client);
    if (client->stage != FL_STAGE_NEW)
        fl_library_retire(client);
    if (client->bell >= 0)
        close(client->bell);
    if (client->locale)
        freelocale(client->locale);
    for (size_t i = 0; i < FL_SETTINGS; i++)
        free(client->settings[i]);
    fl_safetensors_close(client->final_model);
    fl_bindings_free(&client->bindings);
    fl_text_free(&client->lines);
    free((char *)client->job.recipe);
    free(client->tensors);
    pthread_cond_destroy(&client->changed);
    pthread_mutex_destroy(&client->lock);
    free(client);
}
