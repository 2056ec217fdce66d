/* Where the parts of a Pascal VOC dataset are. */
#ifndef FL_DATASETS_FORMATS_SCENES_VOC_FILES_H
#define FL_DATASETS_FORMATS_SCENES_VOC_FILES_H

#include "datasets/formats/scenes/finder.h"

/* How far below the folder of annotations they are sought. */
enum { FL_VOC_SUBFOLDER_DEPTH = 3 };

/* The folders that one split is in. */
typedef struct {
    fl_path root;
    fl_path annotations, pictures; /* the root, if they lie there */
} fl_voc_folders;

typedef struct {
    bool present;
    fl_path root;
    const char *part; /* NULL, or the split's name where it is in annotations/train/ or the like */
    fl_text
        lists; /* paths, each with its terminator; with none, the split is all the annotations there are */
} fl_voc_split;

void fl_voc_folders_find(fl_finder *finder, const fl_voc_split *split, fl_voc_folders *folders);

typedef struct {
    fl_path root;
    fl_voc_split train, test;
} fl_voc_layout;

/* Neither split is present if the path is no VOC data. The caller frees the layout whatever the result. */
fl_status fl_voc_layout_find(fl_finder *finder, const char *path, bool must_train, fl_voc_layout *layout,
                             fl_error *error);
void fl_voc_layout_free(fl_voc_layout *layout);

/* Whether the file is a list of VOC data, by its content or by what lies around it. */
bool fl_voc_is_list(fl_finder *finder, const char *path);

/* Cuts a line of a PaddleDetection list after its picture, and gives its annotation; or NULL for another
 * line. */
char *fl_voc_cut_pair(char *line);

#endif
