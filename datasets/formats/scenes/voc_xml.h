/* Reads one Pascal VOC annotation file. */
#ifndef FL_DATASETS_FORMATS_SCENES_VOC_XML_H
#define FL_DATASETS_FORMATS_SCENES_VOC_XML_H

#include "datasets/formats/scenes/builder.h"

typedef struct {
    char filename[NAME_MAX + 1]; /* without its folders; "" if there is none */
    double height, width;        /* 0 if they are not stated */
    fl_text objects;             /* fl_object, labelled by the builder */
} fl_voc_annotation;

/* The caller frees `objects` whatever the result. */
fl_status fl_voc_annotation_read(const char *path, fl_scene_builder *builder, fl_voc_annotation *annotation,
                                 fl_error *error);

#endif
