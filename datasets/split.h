/* Writes a dataset out as one folder for each trainer, with a schema.yaml beside them. */
#ifndef FL_DATASETS_SPLIT_H
#define FL_DATASETS_SPLIT_H

#include "datasets/partition.h"

enum { FL_MAX_NODES = 100000 };

typedef struct {
    fl_partition_settings settings;
    fl_dataset *train, *test;
    fl_partition train_parts, test_parts;
} fl_split;

/* Replaces an earlier split in `folder`, and nothing else. Every shard is written aside first, so a failure
 * leaves the earlier split whole; a crash among the final renames leaves a schema that readers refuse. */
fl_status fl_split_write(const fl_split *split, const char *folder, fl_error *error);

#endif
