#include "datasets/vocabulary.h"

#include "base/text.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_SLOTS = 64, MAX_IDS = 1 << 30 };

/* The hash is kept so that a probe seldom has to touch an id's text. */
typedef struct {
    uint32_t hash;
    uint32_t number; /* the index plus one; 0 is an empty slot */
} slot;

struct fl_vocabulary {
    atomic_size_t references;
    fl_text ids;     /* back to back, each with its terminator */
    size_t *offsets; /* slot_count / 2, into `ids` */
    size_t size;
    slot *slots; /* open addressing, at most half full */
    size_t slot_count;
};

/* FNV-1a. Its low bits, which choose the slot, are weak until the high ones are folded in. */
static uint32_t hash_of(const char *id) {
    uint64_t hash = 0xCBF29CE484222325U;
    for (; *id; id++)
        hash = (hash ^ (unsigned char)*id) * 0x100000001B3U;
    return (uint32_t)((hash ^ hash >> 32) * 0x9E3779B97F4A7C15U >> 32);
}

static fl_status grow(fl_vocabulary *vocabulary, fl_error *error) {
    size_t count = FL_MAX(2 * vocabulary->slot_count, FIRST_SLOTS);
    size_t *offsets = reallocarray(vocabulary->offsets, count / 2, sizeof *offsets);
    if (offsets)
        vocabulary->offsets = offsets;
    slot *slots = offsets ? calloc(count, sizeof *slots) : NULL;
    if (!slots)
        return FL_NO_MEMORY(error);
    for (size_t old = 0; old < vocabulary->slot_count; old++) {
        if (vocabulary->slots[old].number == 0)
            continue;
        size_t at = vocabulary->slots[old].hash & (count - 1);
        while (slots[at].number != 0)
            at = (at + 1) & (count - 1);
        slots[at] = vocabulary->slots[old];
    }
    free(vocabulary->slots);
    vocabulary->slots = slots;
    vocabulary->slot_count = count;
    return FL_OK;
}

fl_status fl_vocabulary_new(fl_vocabulary **vocabulary, fl_error *error) {
    *vocabulary = calloc(1, sizeof **vocabulary);
    if (!*vocabulary)
        return FL_NO_MEMORY(error);
    atomic_init(&(*vocabulary)->references, 1);
    fl_status status = grow(*vocabulary, error);
    if (status != FL_OK) {
        fl_vocabulary_release(*vocabulary);
        *vocabulary = NULL;
    }
    return status;
}

fl_vocabulary *fl_vocabulary_retain(fl_vocabulary *vocabulary) {
    if (vocabulary)
        atomic_fetch_add(&vocabulary->references, 1);
    return vocabulary;
}

void fl_vocabulary_release(fl_vocabulary *vocabulary) {
    if (!vocabulary || atomic_fetch_sub(&vocabulary->references, 1) > 1)
        return;
    fl_text_free(&vocabulary->ids);
    free(vocabulary->offsets);
    free(vocabulary->slots);
    free(vocabulary);
}

size_t fl_vocabulary_size(const fl_vocabulary *vocabulary) {
    return vocabulary->size;
}

const char *fl_vocabulary_id(const fl_vocabulary *vocabulary, size_t index) {
    return vocabulary->ids.data + vocabulary->offsets[index];
}

const char *fl_vocabulary_bytes(const fl_vocabulary *vocabulary, size_t *size) {
    *size = vocabulary->ids.size;
    return vocabulary->ids.data;
}

/* The id's slot, or the empty one where it belongs. */
static slot *probe(const fl_vocabulary *vocabulary, const char *id, uint32_t hash) {
    for (size_t at = hash;; at++) {
        slot *place = &vocabulary->slots[at & (vocabulary->slot_count - 1)];
        if (place->number == 0 ||
            (place->hash == hash && strcmp(fl_vocabulary_id(vocabulary, place->number - 1), id) == 0))
            return place;
    }
}

int32_t fl_vocabulary_find(const fl_vocabulary *vocabulary, const char *id) {
    return (int32_t)probe(vocabulary, id, hash_of(id))->number - 1;
}

static fl_status check_id(const char *id, size_t length, fl_error *error) {
    char shown[FL_MAX_ID_BYTES + 1];
    if (length == 0 || length > FL_MAX_ID_BYTES)
        return FL_REJECT(error, "an id has %zu bytes, but must have from 1 to %d", length, FL_MAX_ID_BYTES);
    memcpy(shown, id, length + 1);
    fl_make_printable(shown);
    if (strcmp(shown, id) != 0)
        return FL_REJECT(error, "the id '%s' is not printable UTF-8; correct it, or save the file as UTF-8",
                         shown);
    if (id[0] == ' ' || id[length - 1] == ' ')
        return FL_REJECT(error, "the id '%s' starts or ends with a space; remove it", shown);
    return FL_OK;
}

fl_status fl_vocabulary_add(fl_vocabulary *vocabulary, const char *id, int32_t *index, fl_error *error) {
    uint32_t hash = hash_of(id);
    *index = (int32_t)probe(vocabulary, id, hash)->number - 1;
    if (*index >= 0)
        return FL_OK;
    size_t length = strlen(id);
    FL_TRY(check_id(id, length, error));
    if (vocabulary->size == MAX_IDS)
        return FL_REJECT(error, "there are more than %d different ids", MAX_IDS);
    if (vocabulary->size == vocabulary->slot_count / 2)
        FL_TRY(grow(vocabulary, error));
    vocabulary->offsets[vocabulary->size] = vocabulary->ids.size;
    fl_text_add(&vocabulary->ids, id, length + 1);
    if (vocabulary->ids.failed)
        return FL_NO_MEMORY(error);
    *index = (int32_t)vocabulary->size++;
    *probe(vocabulary, id, hash) = (slot){hash, (uint32_t)vocabulary->size};
    return FL_OK;
}

int fl_id_compare(const char *first, const char *second) {
    size_t lengths[] = {strlen(first), strlen(second)};
    return lengths[0] == lengths[1] ? strcmp(first, second) : lengths[0] < lengths[1] ? -1 : 1;
}

static int by_id(const void *first, const void *second) {
    return fl_id_compare(*(const char *const *)first, *(const char *const *)second);
}

fl_status fl_vocabulary_sort(const fl_vocabulary *vocabulary, const bool *wanted, fl_vocabulary **sorted,
                             fl_error *error) {
    *sorted = NULL;
    const char **ids = calloc(vocabulary->size + 1, sizeof *ids);
    if (!ids)
        return FL_NO_MEMORY(error);
    size_t count = 0;
    for (size_t i = 0; i < vocabulary->size; i++)
        if (!wanted || wanted[i])
            ids[count++] = fl_vocabulary_id(vocabulary, i);
    qsort(ids, count, sizeof *ids, by_id);
    fl_status status = fl_vocabulary_new(sorted, error);
    int32_t index = 0;
    for (size_t i = 0; status == FL_OK && i < count; i++)
        status = fl_vocabulary_add(*sorted, ids[i], &index, error);
    free(ids);
    if (status != FL_OK) {
        fl_vocabulary_release(*sorted);
        *sorted = NULL;
    }
    return status;
}
