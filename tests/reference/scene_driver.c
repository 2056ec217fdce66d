/* scene_driver PATH [SHORT LONG MULTIPLE FLIP FILE]: prints the samples of a dataset of scenes as JSON. With
 * a framing, it also makes one batch of all the training samples, and writes its values to FILE. */
#include "base/file.h"
#include "base/log.h"
#include "datasets/scene_loader.h"

#include <stdlib.h>

static json_t *objects_to_json(const fl_object *objects, int32_t count, const fl_vocabulary *classes) {
    json_t *list = json_array();
    for (const fl_object *object = objects; object < objects + count; object++)
        json_array_append_new(list, json_pack("[s, f, f, f, f, i]",
                                              fl_vocabulary_id(classes, (size_t)object->label),
                                              object->box.left, object->box.top, object->box.right,
                                              object->box.bottom, object->kind));
    return list;
}

static json_t *samples_to_json(const fl_dataset *dataset) {
    json_t *list = json_array();
    for (size_t i = 0; i < fl_dataset_size(dataset); i++) {
        fl_scene_sample sample = fl_dataset_scene(dataset, i);
        json_array_append_new(list,
                              json_pack("{s:o, s:I, s:[i, i], s:o}", "path", fl_json_text(sample.path), "id",
                                        (json_int_t)sample.id, "size", sample.width, sample.height, "objects",
                                        objects_to_json(sample.objects, sample.object_count,
                                                        fl_dataset_shape(dataset).vocabulary)));
    }
    return list;
}

static fl_status add_batch(const fl_dataset *dataset, char **words, json_t *result, fl_error *error) {
    enum { MOST = 256 };
    uint32_t indices[MOST];
    bool flips[MOST];
    fl_scene_request request = {dataset, indices, flips, FL_MIN(fl_dataset_size(dataset), MOST)};
    for (uint32_t i = 0; i < MOST; i++) {
        indices[i] = i;
        flips[i] = words[3][0] == '1';
    }
    fl_scene_loader_settings settings = {
        {strtol(words[0], NULL, 10), strtol(words[1], NULL, 10), strtol(words[2], NULL, 10)}, 1, NULL};
    fl_scene_loader *loader = NULL;
    fl_batch batch = {0};
    FL_TRY(fl_scene_loader_new(&settings, &loader, error));
    fl_status status = fl_scene_loader_queue(loader, &request, error);
    if (status == FL_OK)
        status = fl_scene_loader_take(loader, &batch, error);
    if (status == FL_OK)
        status = fl_file_write(words[4], batch.inputs,
                               (size_t)(batch.size * 3 * batch.height * batch.width) * sizeof(float), error);
    json_t *scenes = json_array();
    for (int64_t i = 0; i < batch.size; i++)
        json_array_append_new(scenes,
                              json_pack("{s:[i, i], s:o}", "size", batch.scenes[i].width,
                                        batch.scenes[i].height, "objects",
                                        objects_to_json(batch.scenes[i].objects, batch.scenes[i].object_count,
                                                        fl_dataset_shape(dataset).vocabulary)));
    json_object_update_new(result, json_pack("{s:o, s:[I, i, I, I]}", "scenes", scenes, "shape",
                                             (json_int_t)batch.size, 3, (json_int_t)batch.height,
                                             (json_int_t)batch.width));
    fl_scene_loader_free(loader);
    return status;
}

static fl_status run(int argc, char **argv, fl_error *error) {
    if (argc != 2 && argc != 7)
        return FL_REJECT(error, "usage: scene_driver PATH [SHORT LONG MULTIPLE FLIP FILE]");
    fl_dataset *train = NULL;
    fl_dataset *test = NULL;
    FL_TRY(fl_dataset_load(&(fl_data_source){.path = argv[1]}, &train, &test, error));
    json_t *result = json_pack("{s:o, s:o}", "train", samples_to_json(train), "test", samples_to_json(test));
    fl_status status = argc > 2 ? add_batch(train, argv + 2, result, error) : FL_OK;
    if (status == FL_OK)
        status = fl_json_print(json_incref(result), error);
    json_decref(result);
    fl_dataset_free(train);
    fl_dataset_free(test);
    return status;
}

int main(int argc, char **argv) {
    fl_error error;
    fl_log_name("scene_driver");
    return fl_log_exit(run(argc, argv, &error), &error);
}
