/* Click sessions: lists of items, of any length from two. */
#include "datasets/storage.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

fl_data_shape fl_sessions_shape(fl_vocabulary *vocabulary) {
    return (fl_data_shape){.kind = FL_SAMPLE_SESSION,
                           .classes = (int64_t)fl_vocabulary_size(vocabulary),
                           .vocabulary = vocabulary};
}

static fl_status check_shape(const fl_data_shape *shape, fl_error *error) {
    if (!shape->vocabulary || shape->classes < 1 || shape->classes > FL_MAX_ITEMS)
        return FL_REJECT(error, "the vocabulary has %" PRId64 " items, but must have from 1 to %d",
                         shape->classes, FL_MAX_ITEMS);
    size_t size = 0;
    const char *ids = fl_vocabulary_bytes(shape->vocabulary, &size);
    size_t stored = size + 4 * (size_t)shape->classes;
    for (size_t i = 0; i < size; i++)
        stored += ids[i] == '"' || ids[i] == '\\' ? 3 : 0;
    if (stored > FL_MAX_VOCABULARY_BYTES)
        return FL_REJECT(
            error,
            "the vocabulary's ids would take %zu bytes of a model file's header, but the limit is "
            "%d; use fewer items or shorter ids",
            stored, FL_MAX_VOCABULARY_BYTES);
    return FL_OK;
}

fl_status fl_sessions_new(const fl_data_shape *shape, fl_vocabulary *ids, size_t size, size_t clicks,
                          fl_dataset **dataset, fl_error *error) {
    FL_TRY(fl_dataset_new(shape, size, dataset, error));
    (*dataset)->ids = fl_vocabulary_retain(ids);
    (*dataset)->starts = calloc(size + 1, sizeof(size_t));
    (*dataset)->items = calloc(clicks + 1, sizeof(int32_t));
    if (!(*dataset)->starts || !(*dataset)->items)
        return FL_FAIL(error, "out of memory for %zu clicks", clicks);
    return FL_OK;
}

const char *fl_sessions_item_id(const fl_dataset *dataset, size_t click) {
    int32_t item = dataset->items[click];
    return item >= 0 ? fl_vocabulary_id(dataset->shape.vocabulary, (size_t)item)
                     : fl_vocabulary_id(dataset->ids, (size_t)(-1 - item));
}

static size_t length_of(const fl_dataset *dataset, size_t session) {
    return dataset->starts[session + 1] - dataset->starts[session];
}

size_t fl_dataset_session(const fl_dataset *dataset, size_t index, int32_t *items) {
    size_t length = length_of(dataset, index);
    for (size_t click = 0; items && click < length; click++)
        items[click] = FL_MAX(dataset->items[dataset->starts[index] + click], FL_UNKNOWN_ITEM);
    return length;
}

/* Sorted, so that it does not depend on the order of rows or files. */
static fl_status own_vocabulary(const fl_dataset *dataset, fl_vocabulary **vocabulary, fl_error *error) {
    bool *clicked = calloc(fl_vocabulary_size(dataset->ids) + 1, sizeof *clicked);
    if (!clicked)
        return FL_NO_MEMORY(error);
    for (size_t click = 0; click < dataset->starts[dataset->size]; click++)
        clicked[dataset->items[click]] = true;
    fl_status status = fl_vocabulary_sort(dataset->ids, clicked, vocabulary, error);
    free(clicked);
    return status;
}

static void label_and_count(fl_dataset *dataset, size_t session) {
    fl_click_counts *counts = &dataset->counts;
    size_t first = dataset->starts[session];
    counts->sessions++;
    counts->clicks += (int64_t)length_of(dataset, session);
    counts->long_sessions += length_of(dataset, session) > FL_MAX_SESSION_CLICKS;
    dataset->labels[session] = FL_MAX(dataset->items[first], 0);
    for (size_t click = first; click < dataset->starts[session + 1]; click++) {
        if (dataset->items[click] >= 0)
            continue;
        if (counts->unknown_clicks++ == 0)
            fl_format(counts->unknown_id, sizeof counts->unknown_id, "%s",
                      fl_sessions_item_id(dataset, click));
        counts->unknown_targets += click > first;
    }
}

fl_status fl_sessions_renumber(fl_dataset *dataset, const fl_vocabulary *vocabulary, fl_error *error) {
    size_t count = fl_vocabulary_size(dataset->ids);
    int32_t *numbers = calloc(count + 1, sizeof *numbers);
    if (!numbers)
        return FL_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        int32_t found = fl_vocabulary_find(vocabulary, fl_vocabulary_id(dataset->ids, i));
        numbers[i] = found >= 0 ? found : -1 - (int32_t)i;
    }
    for (size_t click = 0; click < dataset->starts[dataset->size]; click++)
        dataset->items[click] = numbers[dataset->items[click]];
    free(numbers);
    return FL_OK;
}

static fl_status renumber(fl_dataset *dataset, fl_vocabulary *vocabulary, fl_error *error) {
    FL_TRY(fl_sessions_renumber(dataset, vocabulary, error));
    dataset->shape = fl_sessions_shape(fl_vocabulary_retain(vocabulary));
    for (size_t session = 0; session < dataset->size; session++)
        label_and_count(dataset, session);
    return FL_OK;
}

/* An item that only the test split has stays outside: no model could have learnt it. */
static fl_status reconcile(const fl_data_source *source, fl_dataset *train, fl_dataset *test,
                           fl_error *error) {
    fl_vocabulary *vocabulary = source->expected ? fl_vocabulary_retain(source->expected->vocabulary) : NULL;
    if (!vocabulary)
        FL_TRY(own_vocabulary(train->size > 0 ? train : test, &vocabulary, error));
    fl_status status = renumber(train, vocabulary, error);
    if (status == FL_OK)
        status = renumber(test, vocabulary, error);
    fl_vocabulary_release(vocabulary);
    return status;
}

void fl_sessions_swap(fl_dataset *one, fl_dataset *other) {
    fl_dataset first = *one;
    one->size = other->size;
    one->labels = other->labels;
    one->starts = other->starts;
    one->items = other->items;
    other->size = first.size;
    other->labels = first.labels;
    other->starts = first.starts;
    other->items = first.items;
}

/* Each piece of a long session starts on the last click of the one before, so every target stays one. */
static fl_status cut_long_sessions(const fl_data_source *source, fl_dataset *dataset, fl_error *error) {
    (void)source;
    enum { STRIDE = FL_MAX_SESSION_CLICKS - 1 };
    size_t cuts = 0;
    for (size_t session = 0; session < dataset->size; session++)
        cuts += (length_of(dataset, session) - 2) / STRIDE;
    if (cuts == 0)
        return FL_OK;
    fl_dataset *pieces = NULL;
    fl_status status = fl_sessions_new(&dataset->shape, dataset->ids, dataset->size + cuts,
                                       dataset->starts[dataset->size] + cuts, &pieces, error);
    for (size_t session = 0, piece = 0; status == FL_OK && session < dataset->size; session++) {
        size_t end = dataset->starts[session + 1];
        for (size_t first = dataset->starts[session]; first + 1 < end; first += STRIDE, piece++) {
            size_t length = FL_MIN(end - first, FL_MAX_SESSION_CLICKS);
            memcpy(pieces->items + pieces->starts[piece], dataset->items + first, length * sizeof(int32_t));
            pieces->starts[piece + 1] = pieces->starts[piece] + length;
            pieces->labels[piece] = dataset->labels[session];
        }
    }
    if (status == FL_OK)
        fl_sessions_swap(dataset, pieces);
    fl_dataset_free(pieces);
    return status;
}

/* `target` may be the dataset itself, if the indices ascend. */
static void move_sessions(fl_dataset *target, const fl_dataset *dataset, const uint32_t *indices,
                          size_t count) {
    size_t end = 0;
    for (size_t i = 0; i < count; i++) {
        size_t length = length_of(dataset, indices[i]);
        memmove(target->items + end, dataset->items + dataset->starts[indices[i]], length * sizeof(int32_t));
        target->starts[i] = end;
        end += length;
    }
    target->starts[count] = end;
}

static fl_status select_sessions(const fl_dataset *dataset, const uint32_t *indices, size_t count,
                                 fl_dataset **selection, fl_error *error) {
    size_t clicks = 0;
    for (size_t i = 0; i < count; i++)
        clicks += length_of(dataset, indices[i]);
    FL_TRY(fl_sessions_new(&dataset->shape, dataset->ids, count, clicks, selection, error));
    move_sessions(*selection, dataset, indices, count);
    return FL_OK;
}

static void keep(fl_dataset *dataset, const uint32_t *indices, size_t count) {
    move_sessions(dataset, dataset, indices, count);
}

static size_t batch_bytes(const fl_data_shape *shape) {
    (void)shape;
    return FL_MAX_SESSION_CLICKS * sizeof(int32_t);
}

static fl_batch gather(fl_batcher *batcher, const fl_dataset *dataset, const uint32_t *indices,
                       size_t count) {
    int32_t *next = batcher->values;
    for (size_t i = 0; i < count; i++) {
        const int32_t *items = dataset->items + dataset->starts[indices[i]];
        batcher->numbers[i] = (int32_t)FL_MIN(length_of(dataset, indices[i]), FL_MAX_SESSION_CLICKS);
        for (int32_t click = 0; click < batcher->numbers[i]; click++)
            *next++ = FL_MAX(items[click], FL_UNKNOWN_ITEM);
    }
    return (fl_batch){.size = (int64_t)count, .lengths = batcher->numbers, .items = batcher->values};
}

const fl_sample_type fl_session_type = {.plural = "click sessions",
                                        .check_shape = check_shape,
                                        .reconcile = reconcile,
                                        .prepare = cut_long_sessions,
                                        .select = select_sessions,
                                        .keep = keep,
                                        .batch_bytes = batch_bytes,
                                        .gather = gather};
