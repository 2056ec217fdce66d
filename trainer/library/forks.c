/* A forked child, such as a data loader's worker, can outlive its parent. It must not keep the parent's lock,
 * port and links, or the trainer could not be started again. */
#include "state.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static flurry_client *clients;
static bool watching;

static void before_fork(void) {
    pthread_mutex_lock(&lock);
}

static void in_parent(void) {
    pthread_mutex_unlock(&lock);
}

static void in_child(void) {
    for (; clients; clients = clients->next) {
        clients->stage = FL_STAGE_DISOWNED;
        clients->bell = -1;
        clients->turn = NULL;
        fl_trainer_shell_disown(&clients->shell);
    }
    pthread_mutex_unlock(&lock);
}

static void watch_forks(void) {
    watching = pthread_atfork(before_fork, in_parent, in_child) == 0;
}

bool fl_library_enlist(flurry_client *client) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&lock);
    client->next = clients;
    clients = client;
    pthread_mutex_unlock(&lock);
    return watching;
}

void fl_library_retire(flurry_client *client) {
    pthread_mutex_lock(&lock);
    flurry_client **place = &clients;
    while (*place && *place != client)
        place = &(*place)->next;
    if (*place)
        *place = client->next;
    fl_trainer_shell_free(&client->shell);
    pthread_mutex_unlock(&lock);
}
