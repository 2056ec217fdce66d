/* The inside of a dataset, for this folder's readers and writers. */
#ifndef FL_DATASETS_STORAGE_H
#define FL_DATASETS_STORAGE_H

#include "base/bytes.h"
#include "datasets/clicks.h"
#include "datasets/table_rows.h"

typedef struct {
    size_t path, first_object; /* into the dataset's `paths` and `objects` */
    int64_t id;
    int32_t height, width, object_count;
    int32_t skipped, clipped, swapped; /* boxes */
    bool wrong_size, wrong_name, turned;
} fl_scene_entry;

/* A table's row: its numbers, unscaled and NaN where missing, and after them an int32_t for each code. A
 * verbatim row has only its place. */
typedef struct {
    int64_t place; /* its line; for a verbatim row, into `row_texts` */
    double numbers[];
} fl_record;

struct fl_dataset {
    const char *format;
    fl_data_shape shape; /* holds a reference to its vocabulary */
    size_t size;
    int32_t *labels; /* size */
    fl_text origins; /* the device and inode of each file that it was read from */

    /* Where the data says whose each sample is: a writer, a file or a column's value. Otherwise NULL. */
    int32_t *sites;            /* size, into `site_names` */
    fl_vocabulary *site_names; /* in the order in which trainers take them */

    uint8_t *pixels;  /* images: size x channels x height x width */
    size_t *pictures; /* in their place, images that are still files: size, into `paths` */

    /* Sessions and text. An item is an index of `ids` until the dataset has a vocabulary. From then on it is
     * an index of the vocabulary, or if it is outside that, -1 less its index of `ids`. */
    size_t *starts; /* size + 1, into `items` */
    int32_t *items;
    fl_vocabulary *ids;
    fl_click_counts counts;
    json_t *files; /* [{"path", "read_as"}], or NULL */

    /* Tables. Selections share the texts. */
    char *records; /* size x record_size */
    size_t record_size;
    fl_bytes *row_texts; /* strings back to back, each a line of a clean file */
    fl_row_counts row_counts;

    /* Scenes. Selections share the three blocks. */
    fl_scene_entry *scenes;              /* size */
    fl_bytes *paths, *objects;           /* strings back to back; fl_object */
    fl_bytes *category_ids;              /* int64_t for each class, or NULL */
    bool ordered_classes;                /* a list gave them their order; otherwise they are to be sorted */
    int64_t stray_pictures, stray_boxes; /* that reading left out */
};

/* Each leaves the samples and labels for the caller to fill, who frees the dataset whatever the result. */
fl_status fl_images_new(const fl_data_shape *shape, size_t size, fl_dataset **dataset, fl_error *error);
fl_status fl_sessions_new(const fl_data_shape *shape, fl_vocabulary *ids, size_t size, size_t clicks,
                          fl_dataset **dataset, fl_error *error);

/* Takes over the memory of `pixels`, and copies the int32_t `labels`. */
fl_status fl_images_adopt(const fl_data_shape *shape, fl_text *pixels, const fl_text *labels,
                          fl_dataset **dataset, fl_error *error);

/* What those share: a dataset with room for labels, and no samples. */
fl_status fl_dataset_new(const fl_data_shape *shape, size_t size, fl_dataset **dataset, fl_error *error);

/* Makes room for `sites`, which the caller fills, and takes a reference of its own to `names`. */
fl_status fl_dataset_add_sites(fl_dataset *dataset, fl_vocabulary *names, fl_error *error);

/* Remembers a file that it was read from, under whichever name or link that is reached. */
fl_status fl_dataset_add_origin(fl_dataset *dataset, const char *path, fl_error *error);
bool fl_dataset_came_from(const fl_dataset *dataset, const char *path);

static inline size_t fl_sample_bytes(const fl_data_shape *shape) {
    return (size_t)(shape->channels * shape->height * shape->width);
}

static inline fl_record *fl_record_of(const fl_dataset *dataset, size_t index) {
    return (fl_record *)(dataset->records + index * dataset->record_size);
}

static inline int32_t *fl_record_codes(fl_record *record, const fl_table *table) {
    return (int32_t *)(record->numbers + table->numbers);
}

/* The id of `items[click]`, in a dataset that has its vocabulary. */
const char *fl_sessions_item_id(const fl_dataset *dataset, size_t click);

/* Numbers the items, which are indices of `ids`, by the vocabulary. */
fl_status fl_sessions_renumber(fl_dataset *dataset, const fl_vocabulary *vocabulary, fl_error *error);

/* Exchanges the samples of two datasets that have the same `ids`. */
void fl_sessions_swap(fl_dataset *one, fl_dataset *other);

struct fl_batcher {
    void *values;     /* max_batch x the type's batch_bytes */
    int32_t *numbers; /* max_batch: labels or lengths */
    const fl_kept_images *kept;
    size_t kept_count;
    const fl_scale *scales; /* of a table's pooled columns */
};

/* What differs between kinds of sample. A new kind is a file in samples/ and a row in dataset.c. */
typedef struct {
    const char *plural; /* for messages */
    fl_status (*check_shape)(const fl_data_shape *shape, fl_error *error);

    /* Brings two splits, as a format has read them, to one shape. */
    fl_status (*reconcile)(const fl_data_source *source, fl_dataset *train, fl_dataset *test,
                           fl_error *error);

    /* Puts a split in the form that a model takes; NULL if it is in that form already. */
    fl_status (*prepare)(const fl_data_source *source, fl_dataset *dataset, fl_error *error);

    /* A new dataset of these samples, with the labels left to the caller, who frees it whatever the result.
     */
    fl_status (*select)(const fl_dataset *dataset, const uint32_t *indices, size_t count,
                        fl_dataset **selection, fl_error *error);

    /* Closes these samples up in place, leaving the labels and size to the caller. `indices` ascend. */
    void (*keep)(fl_dataset *dataset, const uint32_t *indices, size_t count);

    /* NULL for a kind that a batcher does not serve. */
    size_t (*batch_bytes)(const fl_data_shape *shape); /* the most that one sample takes */
    fl_batch (*gather)(fl_batcher *batcher, const fl_dataset *dataset, const uint32_t *indices, size_t count);
} fl_sample_type;

extern const fl_sample_type fl_image_type, fl_session_type, fl_scene_type, fl_text_type, fl_row_type;

const fl_sample_type *fl_sample_type_of(fl_sample_kind kind);

#endif
