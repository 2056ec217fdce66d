/* Deals a dataset's samples out to trainers. Every sample goes to exactly one. */
#ifndef FL_DATASETS_PARTITION_H
#define FL_DATASETS_PARTITION_H

#include "datasets/dataset.h"

enum { FL_MAX_PARTS = 100000000 };

typedef struct {
    const char *name; /* "iid", "shards", "dirichlet" or "natural" */
    size_t parts;
    double alpha; /* dirichlet */
    uint64_t seed;
} fl_partition_settings;

/* Part p has indices[starts[p]] up to indices[starts[p + 1]], in ascending order. A part may be empty. */
typedef struct {
    size_t parts;
    size_t *starts;
    uint32_t *indices;
} fl_partition;

/* Partitions both splits. A part's test samples follow the label mix of its training samples; or, in a
 * natural partition, they are those of its sites. */
fl_status fl_partition_make(const fl_partition_settings *settings, const fl_dataset *train,
                            const fl_dataset *test, fl_partition *train_parts, fl_partition *test_parts,
                            fl_error *error);
void fl_partition_free(fl_partition *partition);

#endif
