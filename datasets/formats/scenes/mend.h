/* Brings what annotations say into line with their pictures. */
#ifndef FL_DATASETS_FORMATS_SCENES_MEND_H
#define FL_DATASETS_FORMATS_SCENES_MEND_H

#include "datasets/image/image.h"
#include "datasets/storage.h"

/* Gives each entry its picture's upright size in place of the stated one, and puts its boxes in that frame:
 * with their corners in order, clipped, and without those of no area. The entry counts what was done. */
void fl_scenes_mend(fl_scene_entry *entries, const fl_image_header *headers, size_t count,
                    fl_object *objects);

#endif
