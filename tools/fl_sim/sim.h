/* The two ways in which fl_sim runs a job. */
#ifndef FL_TOOLS_SIM_SIM_H
#define FL_TOOLS_SIM_SIM_H

#include "job/job.h"

typedef struct {
    const fl_job *job;
    const float *weights; /* the shared vector to start from */
    bool fresh;
    int workers;
    const char *const *script; /* a command to run in place of fl_trainer, ended by NULL; or NULL */
} fl_sim_request;

/* Every role's state machine in this process, with trainers that exist only while they have work. */
fl_status fl_sim_virtual(const fl_sim_request *request, fl_error *error);

/* The real programs, as children. */
fl_status fl_sim_processes(const fl_sim_request *request, fl_error *error);

/* With `fresh`, moves the run in job_dir aside. Then fails if job_dir is in use or holds another job. */
fl_status fl_sim_clear_the_way(const fl_sim_request *request, fl_error *error);

#endif
