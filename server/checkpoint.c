#include "server/checkpoint.h"

#include "base/layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char text[128];
} record_name;

static record_name format_name(fl_checkpoint_id id, fl_range slice) {
    record_name name;
    fl_format(name.text, sizeof name.text,
              "round%06" PRIu64 "-%" PRIx64 "-%" PRIx64 "-%" PRId64 "-%" PRId64 ".%s", id.round, id.run,
              id.generation, slice.begin, slice.size, id.masked_sum ? "sum" : "checkpoint");
    return name;
}

bool fl_checkpoint_parse_name(const char *name, fl_checkpoint_id *id, fl_range *slice) {
    static const int bases[] = {10, 16, 16, 10, 10};
    uint64_t fields[FL_COUNT(bases)] = {0};
    if (!fl_starts_with(name, "round"))
        return false;
    const char *at = name + strlen("round");
    for (size_t i = 0; i < FL_COUNT(bases); i++) {
        char *end = NULL;
        fields[i] = strtoull(at, &end, bases[i]);
        at = *end ? end + 1 : end;
    }
    if (fields[3] / 2 > FL_MAX_VALUES || fields[4] / 2 > FL_MAX_VALUES)
        return false;
    *id = (fl_checkpoint_id){.round = fields[0],
                             .run = fields[1],
                             .generation = fields[2],
                             .masked_sum = fl_ends_with(name, ".sum")};
    *slice = (fl_range){(int64_t)fields[3], (int64_t)fields[4]};
    return strcmp(format_name(*id, *slice).text, name) == 0;
}

static bool same_id(fl_checkpoint_id a, fl_checkpoint_id b) {
    return a.run == b.run && a.generation == b.generation && a.round == b.round &&
           a.masked_sum == b.masked_sum;
}

size_t fl_checkpoint_bytes(fl_checkpoint_form form, fl_range slice) {
    return form.planes * (size_t)slice.size * sizeof(float) + form.tail;
}

fl_status fl_checkpoint_write_as(fl_store *store, fl_checkpoint_id id, fl_range slice,
                                 fl_checkpoint_form form, const float *values, fl_error *error) {
    return store->put(store, format_name(id, slice).text, values, fl_checkpoint_bytes(form, slice), error);
}

fl_status fl_checkpoint_write(fl_store *store, fl_checkpoint_id id, fl_range slice, const float *weights,
                              fl_error *error) {
    return fl_checkpoint_write_as(store, id, slice, (fl_checkpoint_form){.planes = 1}, weights, error);
}

/* Looks for the record that holds value `wanted`. */
typedef struct {
    fl_checkpoint_id id;
    int64_t wanted;
    fl_range found;
} search;

static fl_status consider(void *context, const char *name, fl_error *error) {
    (void)error;
    search *looking = context;
    fl_checkpoint_id id;
    fl_range part;
    if (fl_checkpoint_parse_name(name, &id, &part) && same_id(id, looking->id) &&
        part.begin <= looking->wanted && looking->wanted < part.begin + part.size)
        looking->found = part;
    return FL_OK;
}

/* Reads what the record `part` shares with the slice. */
static fl_status read_part(fl_store *store, fl_checkpoint_id id, fl_range part, fl_range slice,
                           fl_checkpoint_form form, float *values, fl_error *error) {
    int64_t begin = FL_MAX(part.begin, slice.begin);
    int64_t size = FL_MIN(part.begin + part.size, slice.begin + slice.size) - begin;
    size_t bytes = fl_checkpoint_bytes(form, part);
    float *target = values + (begin - slice.begin);
    if (size == part.size && ((form.planes == 1 && form.tail == 0) || size == slice.size))
        return store->get(store, format_name(id, part).text, target, bytes, error);
    float *whole = malloc(bytes);
    fl_status status =
        whole ? store->get(store, format_name(id, part).text, whole, bytes, error) : FL_NO_MEMORY(error);
    for (size_t plane = 0; status == FL_OK && plane < form.planes; plane++)
        memcpy(target + plane * (size_t)slice.size, whole + plane * (size_t)part.size + (begin - part.begin),
               (size_t)size * sizeof(float));
    if (status == FL_OK)
        memcpy(values + form.planes * (size_t)slice.size, whole + form.planes * (size_t)part.size, form.tail);
    free(whole);
    return status;
}

fl_status fl_checkpoint_read_as(fl_store *const *stores, size_t store_count, fl_checkpoint_id id,
                                fl_range slice, fl_checkpoint_form form, float *values, fl_error *error) {
    for (int64_t next = slice.begin; next < slice.begin + slice.size;) {
        search looking = {.id = id, .wanted = next};
        for (size_t i = 0; i < store_count && looking.found.size == 0; i++) {
            FL_TRY(stores[i]->each(stores[i], consider, &looking, error));
            if (looking.found.size > 0)
                FL_TRY(read_part(stores[i], id, looking.found, slice, form, values, error));
        }
        if (looking.found.size == 0)
            return FL_FAIL(error,
                           "it has no %s of round %" PRIu64
                           "; start it with the state folder that it had, or "
                           "after a change of servers copy the old ones' checkpoints into it",
                           id.masked_sum ? "masked sum" : "checkpoint", id.round);
        next = looking.found.begin + looking.found.size;
    }
    return FL_OK;
}

fl_status fl_checkpoint_read(fl_store *const *stores, size_t store_count, fl_checkpoint_id id, fl_range slice,
                             float *weights, fl_error *error) {
    return fl_checkpoint_read_as(stores, store_count, id, slice, (fl_checkpoint_form){.planes = 1}, weights,
                                 error);
}

typedef struct {
    fl_store *store;
    uint64_t run;
    const fl_checkpoint_id *keep;
    size_t keep_count;
} pruning;

static fl_status prune_one(void *context, const char *name, fl_error *error) {
    (void)error;
    const pruning *plan = context;
    /* What a crash left half written goes too. */
    record_name whole;
    bool partial = name[0] == '.' && fl_ends_with(name + 1, ".partial");
    fl_format(whole.text, sizeof whole.text, "%.*s",
              (int)(strlen(name) - (partial ? strlen("..partial") : 0)), name + partial);
    fl_checkpoint_id id;
    fl_range slice;
    bool keep = !fl_checkpoint_parse_name(whole.text, &id, &slice) || id.run != plan->run;
    for (size_t i = 0; i < plan->keep_count && !partial; i++)
        keep = keep || same_id(id, plan->keep[i]);
    if (!keep)
        plan->store->remove(plan->store, name);
    return FL_OK;
}

void fl_checkpoint_prune(fl_store *store, uint64_t run, const fl_checkpoint_id *keep, size_t keep_count) {
    fl_error ignored; /* the next checkpoint prunes again */
    store->each(store, prune_one, &(pruning){store, run, keep, keep_count}, &ignored);
}
