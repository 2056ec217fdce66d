#include "trainer/client/turn_state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char text[64];
} record_name;

static record_name format_name(uint64_t run, int64_t round) {
    record_name name;
    fl_format(name.text, sizeof name.text, "round%06" PRId64 "-%" PRIx64 ".state", round, run);
    return name;
}

fl_status fl_turn_state_save(fl_store *store, uint64_t run, int64_t round, const void *state, size_t size,
                             fl_error *error) {
    return store->put(store, format_name(run, round).text, state, size, error);
}

fl_status fl_turn_state_load(fl_store *store, uint64_t run, int64_t round, void *state, size_t size,
                             fl_error *error) {
    return store->get(store, format_name(run, round).text, state, size, error);
}

typedef struct {
    fl_store *store;
    uint64_t run;
    int64_t counted, oldest;
    int64_t floor; /* the newest record that counted by round `oldest` */
} pruning;

/* 0 for any name that is not one of this run's records. */
static int64_t round_of(const pruning *plan, const char *name) {
    int64_t round = fl_starts_with(name, "round") ? strtoll(name + strlen("round"), NULL, 10) : 0;
    return strcmp(format_name(plan->run, round).text, name) == 0 ? round : 0;
}

static fl_status find_floor(void *context, const char *name, fl_error *error) {
    (void)error;
    pruning *plan = context;
    int64_t round = round_of(plan, name);
    if (round <= FL_MIN(plan->oldest, plan->counted))
        plan->floor = FL_MAX(plan->floor, round);
    return FL_OK;
}

static fl_status prune_one(void *context, const char *name, fl_error *error) {
    (void)error;
    const pruning *plan = context;
    int64_t round = round_of(plan, name);
    bool half_written = fl_ends_with(name, ".state.partial");
    if (half_written || (round > 0 && (round > plan->counted || round < plan->floor)))
        plan->store->remove(plan->store, name);
    return FL_OK;
}

void fl_turn_state_prune(fl_store *store, uint64_t run, int64_t counted, int64_t oldest) {
    pruning plan = {store, run, counted, oldest, 0};
    fl_error ignored; /* the next turn prunes again */
    if (store->each(store, find_floor, &plan, &ignored) == FL_OK)
        store->each(store, prune_one, &plan, &ignored);
}
