/* Pictures with a detector's labelled boxes on them. */
#ifndef FL_TOOLS_FL_MODEL_DRAWING_H
#define FL_TOOLS_FL_MODEL_DRAWING_H

#include "base/file.h"
#include "datasets/image/image.h"
#include "trainer/learner/survey.h"

/* Writes a PNG file, atomically. The image's pixels are spoilt. */
fl_status fl_draw_findings(fl_image *image, const fl_findings *findings, const fl_vocabulary *labels,
                           const char *path, fl_error *error);

/* Frees the fonts, once nothing more will be drawn. */
void fl_drawing_finish(void);

#endif
