/* What the round protocol needs from whatever trains the model. Each call comes on a worker thread. */
#ifndef FL_TRAINER_CLIENT_LEARNER_H
#define FL_TRAINER_CLIENT_LEARNER_H

#include "net/metrics.h"

/* One piece of work for one trainer. */
typedef struct {
    uint32_t trainer;
    int64_t round, rounds;
    int64_t turns;                /* how many of this trainer's updates have counted so far */
    int worker;                   /* calls with different numbers may run at once */
    const atomic_bool *cancelled; /* once set, the result is not wanted */
    const float *weights;         /* the global model */
    float *delta;                 /* training writes: the trained weights less `weights` */
    void *state;                  /* state_size bytes, which training replaces */
    bool has_state;               /* whether `state` holds what the last counted turn left */
    fl_metrics *metrics;
} fl_turn;

typedef struct fl_learner fl_learner;
struct fl_learner {
    fl_status (*train)(fl_learner *learner, const fl_turn *turn, fl_error *error);
    fl_status (*evaluate)(fl_learner *learner, const fl_turn *turn, fl_error *error);
    size_t state_size; /* of what a trainer carries from round to round; may be 0 */
    const char *device;
};

#endif
