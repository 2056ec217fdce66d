/* Writes shards of scenes. Pictures are copied as they are; annotations are written as they were mended. */
#ifndef FL_DATASETS_FORMATS_SCENES_SHARD_H
#define FL_DATASETS_FORMATS_SCENES_SHARD_H

#include "base/file.h"
#include "datasets/scenes.h"

fl_status fl_voc_write(const char *folder, const fl_dataset *train, const fl_dataset *test, fl_error *error);
fl_status fl_coco_write(const char *folder, const fl_dataset *train, const fl_dataset *test, fl_error *error);

/* Whether `name` is among `files`, which NULL ends, whatever its case. */
bool fl_shard_has_name(const char *const *files, const char *name);

typedef struct {
    char stem[224], file[232];
} fl_picture_name;

/* Copies a picture into `folder` under its own name, or one like it that is safe in a list and whose stem is
 * not in `taken`, which it joins. */
fl_status fl_shard_copy_picture(const char *path, const char *folder, fl_vocabulary *taken,
                                fl_picture_name *name, fl_error *error);

/* Writes a new file in `folder`, and frees the text. */
fl_status fl_shard_write(const char *folder, const char *name, fl_text *text, fl_error *error);

/* The number with the fewest digits that reads back as this coordinate. */
double fl_shortest_coordinate(float value);

#endif
