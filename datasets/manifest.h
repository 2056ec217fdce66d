/* A shard with folders in it has a manifest of all that was written there, so that splitting again can tell
 * those files from any that were added. */
#ifndef FL_DATASETS_MANIFEST_H
#define FL_DATASETS_MANIFEST_H

#include "datasets/vocabulary.h"

#define FL_MANIFEST_FILE ".fl_data.files"

/* Calls `visit` for `name` in `shard` and for all below it, but for hidden files, with paths from `shard`. */
typedef fl_status (*fl_shard_visitor)(void *context, const char *name, fl_error *error);
fl_status fl_shard_walk(const char *shard, const char *name, fl_shard_visitor visit, void *context,
                        fl_error *error);

/* `names`, which NULL ends, are the shard's own entries. */
fl_status fl_manifest_write(const char *shard, const char *const *names, fl_error *error);

/* Empty if there is none. The caller releases `names` whatever the result. */
fl_status fl_manifest_read(const char *shard, fl_vocabulary **names, fl_error *error);

#endif
