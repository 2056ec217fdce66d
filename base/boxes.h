/* Rectangles in a picture, and the objects that they mark. */
#ifndef FL_BASE_BOXES_H
#define FL_BASE_BOXES_H

#include <stdbool.h>
#include <stdint.h>

/* In pixels from the picture's top left corner, so the whole picture is {0, 0, width, height}. */
typedef struct {
    float left, top, right, bottom;
} fl_box;

/* What an annotation marks. */
typedef enum {
    FL_OBJECT_PLAIN,
    FL_OBJECT_DIFFICULT, /* VOC's `difficult`: in a test, neither finding nor missing it counts */
    FL_OBJECT_CROWD      /* COCO's `iscrowd`: the same, for any number of detections inside it */
} fl_object_kind;

typedef struct {
    fl_box box;
    int32_t label; /* from 0; the background has none */
    fl_object_kind kind;
} fl_object;

typedef struct {
    fl_box box;
    int32_t label;
    float score; /* 0 to 1 */
} fl_detection;

/* The most that one picture may hold, and the most that are found in one. */
enum { FL_MAX_OBJECTS = 4096, FL_MAX_DETECTIONS = 100 };

/* How a picture is sized for a detector: scaled until its shorter side is `short_side`, or less if its longer
 * side would pass `long_side`. A batch is padded to a multiple of `multiple`. */
typedef struct {
    int64_t short_side, long_side, multiple;
} fl_framing;

#endif
