/* Work on many pictures, shared among a few threads. */
#ifndef FL_DATASETS_PARALLEL_H
#define FL_DATASETS_PARALLEL_H

#include "base/error.h"

#include <stddef.h>

typedef fl_status (*fl_index_work)(void *context, size_t index, fl_error *error);

/* Calls `work` for each index below `count`. Of the calls that would fail, the first is reported. */
fl_status fl_parallel_each(size_t count, fl_index_work work, void *context, fl_error *error);

#endif
