/* Reads LEAF's JSON as a stream, keeping a byte for each pixel:
 *
 *   {"users": [...], "num_samples": [...], "user_data": {"f4071_32": {"x": [[1.0, ...], ...], "y": [7,
 * ...]}}}
 */
#ifndef FL_DATASETS_FORMATS_LEAF_LEAF_JSON_H
#define FL_DATASETS_FORMATS_LEAF_LEAF_JSON_H

#include "base/text.h"
#include "datasets/dataset.h"

/* The samples of one split so far. */
typedef struct {
    const fl_data_shape *expected; /* or NULL */
    fl_data_shape shape;           /* with a height of 0 until there is a sample */
    fl_vocabulary *writers;
    fl_text pixels, labels, sites; /* the last two of int32_t */
} fl_leaf_samples;

fl_status fl_leaf_file_read(const char *path, fl_leaf_samples *samples, fl_error *error);

#endif
