#include "datasets/formats/scenes/shard.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    fl_path annotations, pictures, lists;
    fl_vocabulary *taken;
} writer;

static void add_element(fl_text *xml, const char *indent, const char *name, const char *text) {
    fl_text_printf(xml, "%s<%s>", indent, name);
    for (; *text; text++) {
        const char *entity = *text == '&' ? "&amp;" : *text == '<' ? "&lt;" : *text == '>' ? "&gt;" : NULL;
        fl_text_add(xml, entity ? entity : text, entity ? strlen(entity) : 1);
    }
    fl_text_printf(xml, "</%s>\n", name);
}

static fl_status write_annotation(const writer *self, const fl_scene_sample *scene,
                                  const fl_vocabulary *classes, const fl_picture_name *name,
                                  fl_error *error) {
    fl_text xml = {0};
    fl_text_printf(&xml, "<annotation>\n");
    add_element(&xml, "\t", "filename", name->file);
    fl_text_printf(&xml,
                   "\t<size><width>%" PRId32 "</width><height>%" PRId32 "</height><depth>3</depth></size>\n",
                   scene->width, scene->height);
    for (const fl_object *object = scene->objects; object < scene->objects + scene->object_count; object++) {
        fl_text_printf(&xml, "\t<object>\n");
        add_element(&xml, "\t\t", "name", fl_vocabulary_id(classes, (size_t)object->label));
        add_element(&xml, "\t\t", "difficult", object->kind == FL_OBJECT_PLAIN ? "0" : "1");
        fl_text_printf(&xml,
                       "\t\t<bndbox><xmin>%.9g</xmin><ymin>%.9g</ymin><xmax>%.9g</xmax><ymax>%.9g</ymax></"
                       "bndbox>\n\t</object>\n",
                       fl_shortest_coordinate(object->box.left), fl_shortest_coordinate(object->box.top),
                       fl_shortest_coordinate(object->box.right), fl_shortest_coordinate(object->box.bottom));
    }
    fl_text_printf(&xml, "</annotation>\n");
    char file[sizeof name->file];
    fl_format(file, sizeof file, "%s.xml", name->stem);
    return fl_shard_write(self->annotations.text, file, &xml, error);
}

static fl_status write_split(const writer *self, const fl_dataset *dataset, const char *list_name,
                             fl_error *error) {
    fl_text list = {0};
    fl_status status = FL_OK;
    for (size_t i = 0; status == FL_OK && i < fl_dataset_size(dataset); i++) {
        fl_scene_sample scene = fl_dataset_scene(dataset, i);
        fl_picture_name name = {0};
        status = fl_shard_copy_picture(scene.path, self->pictures.text, self->taken, &name, error);
        if (status == FL_OK)
            status = write_annotation(self, &scene, fl_dataset_shape(dataset).vocabulary, &name, error);
        fl_text_printf(&list, "%s\n", name.stem);
    }
    if (status == FL_OK)
        status = fl_shard_write(self->lists.text, list_name, &list, error);
    fl_text_free(&list);
    return status;
}

static fl_status make_folder(fl_path *path, const char *folder, const char *name, fl_error *error) {
    FL_TRY(fl_path_join(path, folder, name, error));
    return fl_folder_make(path->text, error);
}

fl_status fl_voc_write(const char *folder, const fl_dataset *train, const fl_dataset *test, fl_error *error) {
    writer self;
    FL_TRY(make_folder(&self.annotations, folder, "Annotations", error));
    FL_TRY(make_folder(&self.pictures, folder, "JPEGImages", error));
    FL_TRY(make_folder(&self.lists, folder, "ImageSets/Main", error));
    fl_text names = {0};
    const fl_vocabulary *classes = fl_dataset_shape(train).vocabulary;
    for (size_t i = 0; i < fl_vocabulary_size(classes); i++)
        fl_text_printf(&names, "%s\n", fl_vocabulary_id(classes, i));
    FL_TRY(fl_shard_write(folder, "label_list.txt", &names, error));
    FL_TRY(fl_vocabulary_new(&self.taken, error));
    fl_status status = write_split(&self, train, "trainval.txt", error);
    if (status == FL_OK)
        status = write_split(&self, test, "test.txt", error);
    fl_vocabulary_release(self.taken);
    return status;
}
