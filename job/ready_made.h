/* The recipes of fl_job_config/, compiled in, so that their names work wherever the programs are. */
#ifndef FL_JOB_READY_MADE_H
#define FL_JOB_READY_MADE_H

typedef struct {
    const char *name, *text;
} fl_ready_made;

/* Ends with a NULL name. */
extern const fl_ready_made fl_ready_made_recipes[];

#endif
