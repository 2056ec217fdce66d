/* One draw of a case: its graph and starting weights, and the runs that are made of them. */
#ifndef FL_NN_SELF_TEST_SUBJECT_H
#define FL_NN_SELF_TEST_SUBJECT_H

#include "nn/self_test/case.h"
#include "nn/self_test/record.h"

typedef struct {
    const fl_test_case *test;
    uint64_t seed;
    fl_graph *graph;
    float *weights;
    double *multipliers; /* by tensor */
    bool *exempt;        /* likewise, from the transform */
    fl_optimizer_settings optimizer;
    bool has_kinks; /* a ReLU, a pool or a rank, whose result may jump with the rounding of its input */
} fl_subject;

/* Free it after a failure too. */
fl_status fl_subject_draw(fl_subject *subject, const fl_test_case *test, uint64_t seed, fl_error *error);
void fl_subject_free(fl_subject *subject);

/* Fills `values` uniformly, with a mean of 0 and this deviation. */
void fl_draw_values(fl_random *random, float *values, int64_t count, double deviation);

/* The size of a step's batch, of anything that the case has `most` of. If it varies, long runs of one size
 * are broken by others, as at the end of an epoch. */
int64_t fl_step_size(const fl_test_case *test, int step, int64_t most);

double fl_step_rate(const fl_test_case *test, int step);

/* Where and how a run computes. */
typedef struct {
    fl_device device;
    const char *cpu_path;
    int threads;
    bool tf32, deterministic;
} fl_venue;

/* For images and sessions, through nn/network.h. `other` is where a case migrates to. */
fl_status fl_run_network(const fl_subject *subject, const fl_venue *venue, const fl_venue *other,
                         fl_record *record, fl_error *error);

/* For scenes, through the back end's table with targets that are drawn, because a network's own proposals may
 * change with rounding. */
fl_status fl_run_detector(const fl_subject *subject, const fl_venue *venue, fl_record *record,
                          fl_error *error);

#endif
