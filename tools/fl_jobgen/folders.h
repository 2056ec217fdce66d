/* Writes a job's role folders, keeping the keys of an earlier run. */
#ifndef FL_TOOLS_JOBGEN_FOLDERS_H
#define FL_TOOLS_JOBGEN_FOLDERS_H

#include "job/job.h"

enum { FL_MAX_ROLE_FOLDERS = 20000, FL_MAX_MASKED_FOLDERS = 2000 };

typedef enum {
    FL_SECRET_IN_FOLDER,
    FL_SECRET_AT_SITE,   /* the site made its own */
    FL_SECRET_REISSUED,  /* new, since the one before was revoked */
    FL_SECRET_MOVED_AWAY /* an earlier run made it, and it is no longer here */
} fl_secret_place;

/* The roles in order: the scheduler, the servers, the trainers. */
size_t fl_role_count(const fl_job *job);
fl_peer fl_role_at(const fl_job *job, size_t index);

/* `weights` is the shared vector. Checks everything before it writes anything. `places`, unless NULL, has
 * room for each role. */
fl_status fl_role_folders_write(const fl_job *job, const float *weights, const char *out, bool new_keys,
                                fl_secret_place *places, fl_error *error);

#endif
