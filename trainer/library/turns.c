/* Passes each turn from the machine's worker to the caller, and back. */
#include "state.h"

#include "base/random.h"
#include "net/loop.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

static fl_status offer(flurry_client *client, const fl_turn *turn, flurry_task task, fl_error *error) {
    pthread_mutex_lock(&client->lock);
    client->offer = turn;
    client->offered_task = task;
    fl_library_ring(client);
    while (client->offer && !client->closing)
        pthread_cond_wait(&client->changed, &client->lock);
    bool handed_back = !client->offer;
    client->offer = NULL;
    pthread_mutex_unlock(&client->lock);
    return handed_back ? FL_OK : FL_FAIL(error, "the client has left");
}

fl_status fl_library_offer_training(fl_learner *learner, const fl_turn *turn, fl_error *error) {
    return offer((flurry_client *)learner, turn, FLURRY_TRAIN, error);
}

fl_status fl_library_offer_evaluation(fl_learner *learner, const fl_turn *turn, fl_error *error) {
    return offer((flurry_client *)learner, turn, FLURRY_EVALUATE, error);
}

static void hand_back(flurry_client *client) {
    client->turn = NULL;
    pthread_mutex_lock(&client->lock);
    client->offer = NULL;
    pthread_cond_broadcast(&client->changed);
    pthread_mutex_unlock(&client->lock);
}

static void describe_round(flurry_client *client, flurry_task task, int64_t number, int64_t rounds) {
    const fl_role *role = &client->shell.role;
    fl_random random =
        fl_random_stream((uint64_t)role->job.recipe.seed, "client", role->self.id, (uint64_t)number);
    client->round = (flurry_round){task, number, rounds, fl_random_next(&random)};
}

/* The state folder's copy serves a job that has just ended, and one that had ended before, alike. */
static fl_status finish(flurry_client *client) {
    if (client->outcome != FL_OK) {
        client->error = client->last_words;
        return client->outcome;
    }
    if (!client->final_model) {
        fl_status status =
            fl_safetensors_open(client->shell.model.text, &client->final_model, &client->error);
        if (status != FL_OK)
            return FL_FAIL(&client->error, "%s; remove it and run the job again", client->error.message);
    }
    int64_t number = (int64_t)fl_finish_read(&client->shell.store.store).round;
    describe_round(client, FLURRY_FINISHED, number, number);
    return FL_OK;
}

/* Takes the next task if there is one, and says so in `*found`. */
static fl_status look(flurry_client *client, bool *found) {
    pthread_mutex_lock(&client->lock);
    bool ended = client->ended;
    const fl_turn *turn = client->offer;
    flurry_task task = client->offered_task;
    pthread_mutex_unlock(&client->lock);
    fl_library_deliver_log(client);
    *found = ended || (turn && !atomic_load(turn->cancelled));
    if (ended)
        return finish(client);
    if (*found) {
        client->turn = turn;
        describe_round(client, task, turn->round, turn->rounds);
    } else if (turn) {
        hand_back(client);
    }
    return FL_OK;
}

/* False if the time is up, or something interrupted it. */
static bool await_bell(flurry_client *client, double deadline) {
    enum { LONGEST_SECONDS = 3600 };
    double left = deadline - fl_now();
    if (atomic_exchange(&client->interrupted, false) || !(left > 0))
        return false;
    struct pollfd bell = {client->bell, POLLIN, 0};
    if (poll(&bell, 1, (int)(FL_MIN(left, LONGEST_SECONDS) * 1000) + 1) < 0) {
        atomic_store(&client->interrupted, false); /* the signal's handler may have asked for this too */
        return false;
    }
    eventfd_t rings = 0;
    eventfd_read(bell.fd, &rings);
    return true;
}

static fl_status next(flurry_client *client, double seconds, bool *found) {
    FL_TRY(fl_library_expect(client, FL_STAGE_CONNECTED, "flurry_next"));
    if (client->turn)
        return FL_REJECT(&client->error, "flurry_next: end the last task first, with flurry_send");
    double deadline = seconds < 0 ? FL_NEVER : fl_now() + seconds;
    if (atomic_exchange(&client->interrupted, false))
        return FL_OK;
    do
        FL_TRY(look(client, found));
    while (!*found && await_bell(client, deadline));
    return *found ? fl_library_fill(client) : FL_OK;
}

flurry_status flurry_next(flurry_client *client, double seconds, const flurry_round **round) {
    bool found = false;
    fl_status status = next(client, seconds, &found);
    *round = status == FL_OK && found ? &client->round : NULL;
    if (status != FL_OK || found)
        return fl_library_answer(client, status);
    fl_error_set(&client->error, "the wait for a task timed out or was interrupted");
    return FLURRY_AGAIN;
}

void flurry_interrupt(flurry_client *client) {
    int theirs = errno;
    atomic_store(&client->interrupted, true);
    fl_library_ring(client);
    errno = theirs;
}

int flurry_is_cancelled(const flurry_client *client) {
    return client->turn && atomic_load(client->turn->cancelled);
}

static fl_status expect_turn(flurry_client *client, const char *call) {
    FL_TRY(fl_library_expect(client, FL_STAGE_CONNECTED, call));
    return client->turn ? FL_OK : FL_REJECT(&client->error, "%s: there is no task in hand", call);
}

static fl_status report(flurry_client *client, const char *name, double mean, double count) {
    FL_TRY(expect_turn(client, "flurry_report"));
    fl_metrics *metrics = client->turn->metrics;
    fl_metric named;
    bool fits = name && name[0] && fl_format(named.name, sizeof named.name, "%s", name);
    if (fits)
        fl_make_printable(named.name);
    if (!fits || strcmp(named.name, name) != 0)
        return FL_REJECT(&client->error,
                         "a metric's name must be 1 to %zu bytes of printable text, not '%.80s'",
                         sizeof named.name - 1, name ? name : "");
    if (!(count >= 0) || !isfinite(count))
        return FL_REJECT(&client->error, "the count for the metric %s must be 0 or more, not %g", name,
                         count);
    bool has_room = metrics->count < FL_MAX_METRICS;
    for (size_t i = 0; i < metrics->count; i++)
        has_room |= strcmp(metrics->items[i].name, name) == 0;
    if (!has_room)
        return FL_REJECT(&client->error, "a task may report %d metrics, and %s is one more", FL_MAX_METRICS,
                         name);
    fl_metrics_add(metrics, name, mean * count, count);
    return FL_OK;
}

flurry_status flurry_report(flurry_client *client, const char *name, double mean, double count) {
    return fl_library_answer(client, report(client, name, mean, count));
}

static fl_status end_task(flurry_client *client) {
    FL_TRY(expect_turn(client, "flurry_send"));
    if (client->round.task == FLURRY_TRAIN && !flurry_is_cancelled(client))
        FL_TRY(fl_library_take(client));
    hand_back(client);
    return FL_OK;
}

flurry_status flurry_send(flurry_client *client) {
    return fl_library_answer(client, end_task(client));
}
