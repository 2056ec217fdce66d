/* Text, which is stored as click sessions are. As it is read, a sample is a line. For a model the lines are
 * joined, and cut into runs of `steps` + 1 words, each of which starts on the last word of the one before. */
#include "datasets/storage.h"
#include "datasets/words.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static fl_status check_shape(const fl_data_shape *shape, fl_error *error) {
    FL_TRY(fl_session_type.check_shape(shape, error));
    if (fl_vocabulary_find(shape->vocabulary, FL_END_OF_LINE) < 0 ||
        fl_vocabulary_find(shape->vocabulary, FL_UNKNOWN_WORD) < 0)
        return FL_REJECT(error,
                         "a vocabulary of words needs " FL_END_OF_LINE " and " FL_UNKNOWN_WORD "; add them");
    if (shape->steps < 0 || shape->steps > FL_MAX_STEPS)
        return FL_REJECT(error, "a sample of text has %" PRId64 " steps, but must have from 1 to %d",
                         shape->steps, FL_MAX_STEPS);
    return FL_OK;
}

static fl_status own_shape(const fl_dataset *dataset, int64_t size, fl_data_shape *shape, fl_error *error) {
    fl_word_tally tally = {0};
    fl_status status = fl_word_tally_add(&tally, dataset, error);
    if (status == FL_OK)
        status = fl_words_shape_rank(&tally, size, shape, error);
    fl_word_tally_free(&tally);
    return status;
}

static void label_by_first_word(fl_dataset *dataset) {
    int32_t unknown = fl_vocabulary_find(dataset->shape.vocabulary, FL_UNKNOWN_WORD);
    for (size_t i = 0; i < dataset->size; i++) {
        int32_t first = dataset->items[dataset->starts[i]];
        dataset->labels[i] = first >= 0 ? first : unknown;
    }
}

static fl_status renumber(fl_dataset *dataset, const fl_data_shape *shape, fl_error *error) {
    FL_TRY(fl_sessions_renumber(dataset, shape->vocabulary, error));
    dataset->shape = fl_data_shape_copy(shape);
    dataset->shape.steps = 0;
    label_by_first_word(dataset);
    return FL_OK;
}

static fl_status reconcile(const fl_data_source *source, fl_dataset *train, fl_dataset *test,
                           fl_error *error) {
    const fl_data_shape *expected = source->expected;
    fl_data_shape shape = expected ? fl_data_shape_copy(expected) : (fl_data_shape){0};
    fl_status status =
        shape.vocabulary ? FL_OK : own_shape(train->size > 0 ? train : test, shape.classes, &shape, error);
    if (status == FL_OK)
        status = renumber(train, &shape, error);
    if (status == FL_OK)
        status = renumber(test, &shape, error);
    fl_data_shape_free(&shape);
    return status;
}

static fl_status cut_into_runs(const fl_data_source *source, fl_dataset *dataset, fl_error *error) {
    int64_t stated = source->expected ? source->expected->steps : 0;
    size_t steps = stated > 0 ? (size_t)stated : FL_USUAL_STEPS;
    size_t words = dataset->starts[dataset->size];
    size_t count = words < 2 ? 0 : (words - 2) / steps + 1;
    if (count > FL_MAX_SAMPLES)
        return FL_REJECT(error, "%s makes %zu samples, past the limit of %d; give each more steps",
                         source->path, count, FL_MAX_SAMPLES);
    fl_dataset *runs = NULL;
    fl_status status = fl_sessions_new(&dataset->shape, dataset->ids, count, words + count, &runs, error);
    for (size_t run = 0; status == FL_OK && run < count; run++) {
        size_t length = FL_MIN(words - run * steps, steps + 1);
        memcpy(runs->items + runs->starts[run], dataset->items + run * steps, length * sizeof(int32_t));
        runs->starts[run + 1] = runs->starts[run] + length;
    }
    if (status == FL_OK) {
        fl_sessions_swap(dataset, runs);
        dataset->shape.steps = (int64_t)steps;
        label_by_first_word(dataset);
    }
    fl_dataset_free(runs);
    return status;
}

static fl_status select_text(const fl_dataset *dataset, const uint32_t *indices, size_t count,
                             fl_dataset **selection, fl_error *error) {
    return fl_session_type.select(dataset, indices, count, selection, error);
}

static void keep(fl_dataset *dataset, const uint32_t *indices, size_t count) {
    fl_session_type.keep(dataset, indices, count);
}

static size_t batch_bytes(const fl_data_shape *shape) {
    return fl_session_type.batch_bytes(shape);
}

static fl_batch gather(fl_batcher *batcher, const fl_dataset *dataset, const uint32_t *indices,
                       size_t count) {
    fl_batch batch = fl_session_type.gather(batcher, dataset, indices, count);
    int32_t unknown = fl_vocabulary_find(dataset->shape.vocabulary, FL_UNKNOWN_WORD);
    int32_t *word = batcher->values;
    for (size_t i = 0; i < count; i++)
        for (int32_t step = 0; step < batch.lengths[i]; step++, word++)
            *word = *word >= 0 ? *word : unknown;
    return batch;
}

const fl_sample_type fl_text_type = {.plural = "text",
                                     .check_shape = check_shape,
                                     .reconcile = reconcile,
                                     .prepare = cut_into_runs,
                                     .select = select_text,
                                     .keep = keep,
                                     .batch_bytes = batch_bytes,
                                     .gather = gather};
