#include "datasets/formats/scenes/shard.h"

#include <inttypes.h>

typedef struct {
    const fl_dataset *dataset;
    bool own_image_ids, own_category_ids; /* otherwise they are numbered from 1 */
    fl_text json;
} writer;

static int64_t image_id(const writer *self, size_t index) {
    return self->own_image_ids ? fl_dataset_scene(self->dataset, index).id : (int64_t)index + 1;
}

static int64_t category_id(const writer *self, int32_t label) {
    return self->own_category_ids ? fl_dataset_category_id(self->dataset, label) : label + 1;
}

/* Takes the entry. */
static void add_entry(writer *self, bool first, json_t *entry) {
    fl_text_printf(&self->json, first ? "\n" : ",\n");
    if (entry)
        fl_json_format(&self->json, entry);
    self->json.failed |= !entry;
    json_decref(entry);
}

static fl_status add_images(writer *self, const char *folder, fl_error *error) {
    fl_vocabulary *taken = NULL;
    FL_TRY(fl_folder_make(folder, error));
    FL_TRY(fl_vocabulary_new(&taken, error));
    fl_status status = FL_OK;
    for (size_t i = 0; status == FL_OK && i < fl_dataset_size(self->dataset); i++) {
        fl_scene_sample scene = fl_dataset_scene(self->dataset, i);
        fl_picture_name name = {0};
        status = fl_shard_copy_picture(scene.path, folder, taken, &name, error);
        add_entry(self, i == 0,
                  json_pack("{s:I, s:s, s:i, s:i}", "id", (json_int_t)image_id(self, i), "file_name",
                            name.file, "width", scene.width, "height", scene.height));
    }
    fl_vocabulary_release(taken);
    return status;
}

static void add_annotations(writer *self) {
    size_t count = 0;
    for (size_t i = 0; i < fl_dataset_size(self->dataset); i++) {
        fl_scene_sample scene = fl_dataset_scene(self->dataset, i);
        for (const fl_object *object = scene.objects; object < scene.objects + scene.object_count; object++) {
            double left = fl_shortest_coordinate(object->box.left);
            double top = fl_shortest_coordinate(object->box.top);
            double width = fl_shortest_coordinate(object->box.right) - left;
            double height = fl_shortest_coordinate(object->box.bottom) - top;
            count++;
            fl_text_printf(&self->json,
                           "%s\n{\"id\": %zu, \"image_id\": %" PRId64 ", \"category_id\": %" PRId64
                           ", \"bbox\": [%.9g, %.9g, %.11g, %.11g], \"area\": %.9g, \"iscrowd\": %d}",
                           count > 1 ? "," : "", count, image_id(self, i), category_id(self, object->label),
                           left, top, width, height, width * height, object->kind != FL_OBJECT_PLAIN);
        }
    }
}

static fl_status write_split(const char *folder, const char *split, const fl_dataset *dataset,
                             fl_error *error) {
    fl_data_shape shape = fl_dataset_shape(dataset);
    writer self = {.dataset = dataset, .own_image_ids = true, .own_category_ids = true};
    for (size_t i = 0; i < fl_dataset_size(dataset); i++)
        self.own_image_ids &= fl_dataset_scene(dataset, i).id >= 0;
    for (int32_t label = 0; label < shape.classes; label++)
        self.own_category_ids &= fl_dataset_category_id(dataset, label) >= 0;
    fl_path pictures;
    fl_path name;
    FL_TRY(fl_path_join(&pictures, folder, split, error));
    FL_TRY(fl_path_format(&name, error, "annotations/instances_%s.json", split));
    fl_text_printf(&self.json, "{\"info\": {},\n\"categories\": [");
    for (int32_t label = 0; label < shape.classes; label++)
        add_entry(&self, label == 0,
                  json_pack("{s:I, s:s}", "id", (json_int_t)category_id(&self, label), "name",
                            fl_vocabulary_id(shape.vocabulary, (size_t)label)));
    fl_text_printf(&self.json, "],\n\"images\": [");
    fl_status status = add_images(&self, pictures.text, error);
    fl_text_printf(&self.json, "],\n\"annotations\": [");
    add_annotations(&self);
    fl_text_printf(&self.json, "]}\n");
    if (status == FL_OK)
        status = fl_shard_write(folder, name.text, &self.json, error);
    fl_text_free(&self.json);
    return status;
}

fl_status fl_coco_write(const char *folder, const fl_dataset *train, const fl_dataset *test,
                        fl_error *error) {
    fl_path annotations;
    FL_TRY(fl_path_join(&annotations, folder, "annotations", error));
    FL_TRY(fl_folder_make(annotations.text, error));
    FL_TRY(write_split(folder, "train", train, error));
    return write_split(folder, "test", test, error);
}
