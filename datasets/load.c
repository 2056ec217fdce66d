/* What loading means for every format: finding the test split, or holding one out. */
#include "base/file.h"
#include "base/random.h"
#include "datasets/format.h"
#include "datasets/schema.h"
#include "datasets/storage.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool holds_schema(const char *folder) {
    fl_path schema;
    fl_error ignored;
    return fl_path_join(&schema, folder, FL_SCHEMA_FILE, &ignored) == FL_OK && fl_exists(schema.text);
}

static fl_status choose_format(const char *name, const char *path, const fl_data_format **format,
                               fl_error *error) {
    bool named = name && strcmp(name, "auto") != 0;
    if (named)
        FL_TRY(fl_data_format_find(name, format, error));
    if (!fl_exists(path)) {
        if (errno != ENOENT)
            return FL_REJECT(error, "cannot read %s: %s", path, strerror(errno));
        fl_path parent;
        fl_path_parent(&parent, path);
        if (holds_schema(parent.text))
            return FL_REJECT(error,
                             "the shard %s does not exist; run fl_data split again, with a node for "
                             "each trainer",
                             path);
        return FL_REJECT(error, "%s does not exist; check the path, or make the shards with fl_data split",
                         path);
    }
    const fl_data_format *detected = NULL;
    fl_status status = fl_data_format_detect(path, &detected, error);
    if (status != FL_OK && holds_schema(path))
        return FL_REJECT(error,
                         "%s holds the shards of a split; name one, such as %s/0, or %s/{id} in a recipe",
                         path, path, path);
    if (named)
        return FL_OK;
    *format = detected;
    return status;
}

/* The test split of `test_path` if it has one, and otherwise all that it holds. */
static fl_status load_test_path(const fl_data_source *source, fl_dataset **test, fl_error *error) {
    const fl_data_format *format = NULL;
    FL_TRY(choose_format(source->format, source->test_path, &format, error));
    FL_TRY(format->load(source->test_path, source->expected, NULL, test, error));
    return *test ? FL_OK : format->load(source->test_path, source->expected, test, NULL, error);
}

/* Moves a seeded choice of samples into `test`. The rest close up in place, in their order. */
static fl_status hold_out(const fl_data_source *source, fl_dataset *train, fl_dataset **test,
                          fl_error *error) {
    size_t wanted = (size_t)llround(source->test_fraction * (double)train->size);
    wanted = train->size < 2 ? 0 : FL_MIN(FL_MAX(wanted, 1), train->size - 1);
    fl_dataset_free(*test);
    FL_TRY(fl_dataset_new(&train->shape, wanted, test, error));
    fl_random random = fl_random_stream(source->seed, "hold out", 0, 0);
    size_t bytes = fl_sample_bytes(&train->shape);
    size_t held = 0;
    for (size_t i = 0; i < train->size; i++) {
        bool chosen = fl_random_below(&random, train->size - i) < wanted - held;
        fl_dataset *target = chosen ? *test : train;
        size_t place = chosen ? held++ : i - held;
        memmove(target->pixels + place * bytes, train->pixels + i * bytes, bytes);
        target->labels[place] = train->labels[i];
    }
    train->size -= wanted;
    uint8_t *smaller = realloc(train->pixels, FL_MAX(train->size, 1) * bytes);
    if (smaller)
        train->pixels = smaller;
    return FL_OK;
}

static fl_status agree_on_shape(const fl_data_source *source, fl_dataset *train, fl_dataset *test,
                                fl_error *error) {
    fl_data_shape *a = &train->shape;
    fl_data_shape *b = &test->shape;
    if (a->channels != b->channels || a->height != b->height || a->width != b->width)
        return FL_REJECT(error,
                         "the test images of %s are %" PRId64 "x%" PRId64
                         ", but the training images are %" PRId64 "x%" PRId64 "; take both from one dataset",
                         source->test_path ? source->test_path : source->path, b->height, b->width, a->height,
                         a->width);
    a->classes = b->classes = FL_MAX(a->classes, b->classes);
    return FL_OK;
}

static fl_status load_splits(const fl_data_source *source, fl_dataset **train, fl_dataset **test,
                             fl_error *error) {
    if (!(source->test_fraction >= 0 && source->test_fraction < 1))
        return FL_REJECT(error, "the test fraction must be from 0 to below 1, not %g", source->test_fraction);
    const fl_data_format *format = NULL;
    FL_TRY(choose_format(source->format, source->path, &format, error));
    FL_TRY(format->load(source->path, source->expected, train, source->test_path ? NULL : test, error));
    if (source->test_path)
        FL_TRY(load_test_path(source, test, error));
    if (!*train)
        FL_TRY(fl_dataset_new(&(*test)->shape, 0, train, error));
    if (!*test)
        FL_TRY(fl_dataset_new(&(*train)->shape, 0, test, error));
    FL_TRY(agree_on_shape(source, *train, *test, error));
    if ((*test)->size == 0 && source->test_fraction > 0)
        FL_TRY(hold_out(source, *train, test, error));
    (*train)->format = (*test)->format = format->name;
    return FL_OK;
}

fl_status fl_dataset_load(const fl_data_source *source, fl_dataset **train, fl_dataset **test,
                          fl_error *error) {
    *train = *test = NULL;
    fl_status status = load_splits(source, train, test, error);
    if (status != FL_OK) {
        fl_dataset_free(*train);
        fl_dataset_free(*test);
        *train = *test = NULL;
    }
    return status;
}
