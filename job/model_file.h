/* The safetensors files that are made from a job's parts. */
#ifndef FL_JOB_MODEL_FILE_H
#define FL_JOB_MODEL_FILE_H

#include "job/scaling.h"

/* Writes the whole model that `round` produced, with the metadata that makes the file stand alone.
 * `personal` is as in fl_weights, and `scales` is NULL unless the job pools its scaling. */
fl_status fl_job_save_model(const fl_job *job, const char *path, int64_t round, const float *shared,
                            const void *personal, const fl_scale *scales, fl_error *error);

/* The frozen tensors and the private ones' starting values, as role folders carry them. The job's facts hold
 * their digest under this key, so that a file of any other job is refused. */
#define FL_RESIDENT_FACT "model.resident"
fl_status fl_resident_write(const fl_job *job, const char *path, fl_error *error);
fl_status fl_resident_read(fl_job *job, const char *path, fl_error *error);

#endif
