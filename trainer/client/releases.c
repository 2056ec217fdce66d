#include "trainer/client/releases.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { HEX_BYTES = 2 * sizeof(fl_bits) + 1 };

typedef struct {
    uint64_t round;
    char model[HEX_BYTES];       /* may be empty */
    char name[128];              /* of a record that may be there; may be empty */
    uint64_t latest, same_model; /* the rounds of the records that stand against it, or 0 */
    uint64_t records;
} question;

static fl_status consider(void *context, const char *name, fl_error *error) {
    (void)error;
    question *asked = context;
    if (!fl_starts_with(name, "round") || !fl_ends_with(name, ".released") || strcmp(name, asked->name) == 0)
        return FL_OK;
    asked->records++;
    uint64_t round = strtoull(name + strlen("round"), NULL, 10);
    if (round >= asked->round)
        asked->latest = FL_MAX(asked->latest, round);
    if (asked->model[0] && strstr(name, asked->model))
        asked->same_model = round;
    return FL_OK;
}

static fl_status ask(fl_store *store, question *asked, fl_error *error) {
    if (asked->round == 0)
        return FL_REJECT(error, "there is no round 0 to send an update in");
    if (store->each(store, consider, asked, error) != FL_OK)
        return FL_FAILED;
    if (asked->latest != 0)
        return FL_REJECT(error,
                         "it has released its shares for round %" PRIu64
                         ", and a second sum of round %" PRIu64 " could reveal an update",
                         asked->latest, asked->round);
    if (asked->same_model != 0)
        return FL_REJECT(error,
                         "round %" PRIu64 " began from the very same model, and a second sum from it could "
                         "reveal an update",
                         asked->same_model);
    return FL_OK;
}

fl_status fl_releases_check(fl_store *store, uint64_t round, const fl_bits *model, fl_error *error) {
    question asked = {.round = round};
    if (model)
        fl_hex_encode(asked.model, model->bytes, sizeof *model);
    return ask(store, &asked, error);
}

fl_status fl_releases_check_turns(fl_store *store, uint64_t round, uint64_t turns, fl_error *error) {
    question asked = {.round = round};
    FL_TRY(ask(store, &asked, error));
    if (turns < asked.records || turns >= round)
        return FL_REJECT(error,
                         "the scheduler counts %" PRIu64 " updates of its before round %" PRIu64
                         ", but it has helped to unmask %" PRIu64,
                         turns, round, asked.records);
    return FL_OK;
}

fl_status fl_releases_add(fl_store *store, const fl_party_memory *pledge, fl_error *error) {
    fl_bits statement;
    if (!fl_survivors_statement(&statement, &pledge->binding, &pledge->survivors))
        return FL_CRYPTO_FAILURE(error);
    char signed_for[17];
    fl_hex_encode(signed_for, statement.bytes, sizeof signed_for / 2);
    question asked = {.round = pledge->session.round};
    fl_hex_encode(asked.model, pledge->model.bytes, sizeof pledge->model);
    fl_format(asked.name, sizeof asked.name, "round%06" PRIu64 "-%s-%s.released", asked.round,
              pledge->blank ? "blank" : asked.model, signed_for);
    FL_TRY(ask(store, &asked, error));
    uint32_t survivors[FL_MAX_MASKED_COHORT] = {0};
    size_t count = 0;
    for (size_t place = 0; place < pledge->count; place++)
        if (fl_places_has(&pledge->survivors, place))
            survivors[count++] = pledge->trainers[place];
    return store->put(store, asked.name, survivors, count * sizeof *survivors, error) == FL_OK ? FL_OK
                                                                                               : FL_FAILED;
}
