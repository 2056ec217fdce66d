/* Applies model.frozen and model.private to a job's tensors. */
#ifndef FL_TOOLS_JOBGEN_PATTERNS_H
#define FL_TOOLS_JOBGEN_PATTERNS_H

#include "job/job.h"

/* Changes the kinds in the job's layout, and divides it into its parts. */
fl_status fl_job_apply_patterns(fl_job *job, fl_error *error);

/* Appends a short account of the chosen tensors, such as "rpn.*, fc.bias and 3 more". */
void fl_tensors_summarise(fl_text *text, const fl_layout *layout, const bool *chosen);

#endif
