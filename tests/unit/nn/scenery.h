/* A small detector with seeded weights, and batches of scenes for it. */
#ifndef FL_TESTS_UNIT_NN_SCENERY_H
#define FL_TESTS_UNIT_NN_SCENERY_H

#include "trial.h"

enum { SCENERY_PICTURES = 2, SCENERY_OBJECTS = 3, SCENERY_SIDE = 96 };

/* A `faster_rcnn_tiny` whose heads' sizes depend on the seed, and are no multiple of any vector. */
trial scenery_detector(uint64_t seed);

typedef struct {
    fl_batch batch;
    fl_scene scenes[SCENERY_PICTURES];
    fl_object objects[SCENERY_PICTURES][SCENERY_OBJECTS];
} scenery;

/* The sides are multiples of 32. Only the first picture has objects for certain. */
void scenery_draw(scenery *drawn, const trial *subject, int64_t pictures, int32_t height, int32_t width);

#endif
