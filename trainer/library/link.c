/* The thread that keeps a client in its job, and the log that it leaves for the caller. */
#include "state.h"

#include "base/log.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>

enum { MAX_LOG_BYTES = 1 << 20 };

void fl_library_ring(flurry_client *client) {
    int bell = atomic_load(&client->bell);
    if (bell >= 0)
        eventfd_write(bell, 1);
}

static void keep_line(void *context, const char *line) {
    flurry_client *client = context;
    pthread_mutex_lock(&client->lock);
    if (client->lines.size < MAX_LOG_BYTES)
        fl_text_add(&client->lines, line, strlen(line) + 1);
    pthread_mutex_unlock(&client->lock);
    fl_library_ring(client);
}

void fl_library_deliver_log(flurry_client *client) {
    pthread_mutex_lock(&client->lock);
    fl_text lines = client->lines;
    client->lines = (fl_text){0};
    pthread_mutex_unlock(&client->lock);
    for (size_t at = 0; client->log && at < lines.size; at += strlen(lines.data + at) + 1)
        client->log(lines.data + at, client->log_context);
    fl_text_free(&lines);
}

static void announce(flurry_client *client, bool *milestone) {
    pthread_mutex_lock(&client->lock);
    *milestone = true;
    pthread_cond_broadcast(&client->changed);
    pthread_mutex_unlock(&client->lock);
    fl_library_ring(client);
}

static fl_status take_part(flurry_client *client, fl_error *error) {
    fl_trainer_shell *shell = &client->shell;
    FL_TRY(fl_trainer_shell_claim(shell, error));
    FL_TRY(fl_trainer_shell_connect(shell, &client->learner, client->samples, client->test_samples, error));
    announce(client, &client->started);
    FL_TRY(fl_host_run(shell->host, shell->machine, error));
    if (fl_client_missed_model(shell->machine))
        return FL_FAIL(error, "the job is finished, but its model could not be fetched; run the job again");
    return FL_OK;
}

static void *run(void *context) {
    flurry_client *client = context;
    uselocale(client->locale);
    fl_log_divert(keep_line, client);
    client->outcome = take_part(client, &client->last_words);
    announce(client, &client->ended);
    uselocale(LC_GLOBAL_LOCALE);
    return NULL;
}

/* The threads that it starts in turn inherit the mask. So the program's signals reach the program's threads,
 * and a SIGPIPE or SIGXFSZ of our own making is only an error. */
static int start_thread(flurry_client *client) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t ours;
    sigset_t theirs;
    sigfillset(&ours);
    for (size_t i = 0; i < FL_COUNT(faults); i++)
        sigdelset(&ours, faults[i]);
    pthread_sigmask(SIG_SETMASK, &ours, &theirs);
    int cause = pthread_create(&client->thread, NULL, run, client);
    pthread_sigmask(SIG_SETMASK, &theirs, NULL);
    return cause;
}

fl_status fl_library_start(flurry_client *client) {
    client->stage = FL_STAGE_LEFT;
    client->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int cause = client->bell < 0 ? errno : !fl_library_enlist(client) ? ENOMEM : start_thread(client);
    if (cause != 0)
        return FL_FAIL(&client->error, "cannot start the client's thread: %s", strerror(cause));
    pthread_mutex_lock(&client->lock);
    while (!client->started && !client->ended)
        pthread_cond_wait(&client->changed, &client->lock);
    bool started = client->started;
    pthread_mutex_unlock(&client->lock);
    fl_library_deliver_log(client);
    if (started) {
        client->stage = FL_STAGE_CONNECTED;
        return FL_OK;
    }
    pthread_join(client->thread, NULL);
    client->error = client->last_words;
    return client->outcome;
}

static void say_farewell(void *context) {
    flurry_client *client = context;
    fl_client_leave(client->shell.machine, client->failure.message);
}

void fl_library_stop(flurry_client *client) {
    fl_host_intervene(client->shell.host, say_farewell, client);
    pthread_join(client->thread, NULL);
    client->stage = FL_STAGE_LEFT;
    client->turn = NULL;
    announce(client, &client->closing);
    fl_library_deliver_log(client);
}
