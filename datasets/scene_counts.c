#include "datasets/scenes.h"
#include "datasets/storage.h"

#include <inttypes.h>

typedef struct {
    const char *key;
    size_t offset;
    const char *one, *many, *rest; /* for a summary; NULL for those that it starts with */
} field;

#define FIELD(name, ...)                                                                                     \
    { #name, offsetof(fl_scene_counts, name), __VA_ARGS__ }

static const field fields[] = {
    FIELD(pictures, NULL, NULL, NULL),
    FIELD(objects, NULL, NULL, NULL),
    FIELD(empty_pictures, "picture", "pictures", "with no object"),
    FIELD(difficult, "object", "objects", "marked difficult"),
    FIELD(crowds, "object", "objects", "marked iscrowd"),
    FIELD(skipped_boxes, "box", "boxes", "of no area skipped"),
    FIELD(clipped_boxes, "box", "boxes", "clipped to the picture"),
    FIELD(swapped_boxes, "box", "boxes", "with swapped corners"),
    FIELD(wrong_sizes, "picture", "pictures", "of another size than stated"),
    FIELD(wrong_names, "picture", "pictures", "of another name than stated"),
    FIELD(turned_pictures, "picture", "pictures", "turned by EXIF"),
    FIELD(stray_pictures, "picture", "pictures", "with no annotation file left out"),
    FIELD(stray_boxes, "box", "boxes", "of no listed picture left out"),
};

static int64_t value_of(const fl_scene_counts *counts, const field *which) {
    return *(const int64_t *)((const char *)counts + which->offset);
}

fl_scene_counts fl_dataset_scene_counts(const fl_dataset *dataset) {
    fl_scene_counts counts = {.stray_pictures = dataset->stray_pictures, .stray_boxes = dataset->stray_boxes};
    for (size_t i = 0; dataset->shape.kind == FL_SAMPLE_SCENE && i < dataset->size; i++) {
        const fl_scene_entry *entry = &dataset->scenes[i];
        counts.pictures++;
        counts.empty_pictures += entry->object_count == 0;
        counts.objects += entry->object_count;
        counts.skipped_boxes += entry->skipped;
        counts.clipped_boxes += entry->clipped;
        counts.swapped_boxes += entry->swapped;
        counts.wrong_sizes += entry->wrong_size;
        counts.wrong_names += entry->wrong_name;
        counts.turned_pictures += entry->turned;
        const fl_object *objects = fl_dataset_scene(dataset, i).objects;
        for (int32_t k = 0; k < entry->object_count; k++) {
            counts.difficult += objects[k].kind == FL_OBJECT_DIFFICULT;
            counts.crowds += objects[k].kind == FL_OBJECT_CROWD;
        }
    }
    return counts;
}

void fl_scene_counts_add(fl_scene_counts *sum, const fl_scene_counts *more) {
    for (const field *each = fields; each < fields + FL_COUNT(fields); each++)
        *(int64_t *)((char *)sum + each->offset) += value_of(more, each);
}

fl_scene_summary fl_scene_counts_summarise(const fl_scene_counts *counts) {
    fl_scene_summary summary;
    fl_format(summary.text, sizeof summary.text, "%" PRId64 " object%s in %" PRId64 " picture%s",
              counts->objects, counts->objects == 1 ? "" : "s", counts->pictures,
              counts->pictures == 1 ? "" : "s");
    for (const field *each = fields; each < fields + FL_COUNT(fields); each++) {
        int64_t value = value_of(counts, each);
        if (each->rest && value > 0)
            fl_append(summary.text, sizeof summary.text, "; %" PRId64 " %s %s", value,
                      value == 1 ? each->one : each->many, each->rest);
    }
    return summary;
}

json_t *fl_scene_counts_to_json(const fl_scene_counts *counts) {
    json_t *object = json_object();
    for (const field *each = fields; each < fields + FL_COUNT(fields); each++) {
        if (json_object_set_new(object, each->key, json_integer(value_of(counts, each))) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}
