/* Tells the user what a job starts from, and what will travel. */
#ifndef FL_TOOLS_JOBGEN_START_REPORT_H
#define FL_TOOLS_JOBGEN_START_REPORT_H

#include "tools/fl_jobgen/start.h"

/* Logs a few lines; or none, for a model of plain parameters that are drawn from the seed. */
fl_status fl_start_announce(const fl_job *job, const fl_start *start, fl_error *error);

/* {"file", "matched", "fresh", "unused"}, the last three as lists of names; or null without model.weights.
 * NULL if out of memory. */
json_t *fl_start_to_json(const fl_job *job, const fl_start *start);

#endif
