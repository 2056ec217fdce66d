/* Optimisers as back ends see them: the constants of one step of an element-wise rule. */
#ifndef FL_NN_OPTIMIZER_H
#define FL_NN_OPTIMIZER_H

#include "nn/network.h"

enum { FL_MAX_MOMENTS = 2 };

/* The gradient is clipped to within `limit` of zero, which leaves NaN. Then, with the tensor's penalty,
 * g = gradient + (weight_decay + l2) * w + l1 * sign(w), and in a tensor that is transformed also
 * pull * (w - anchor) + offset. The moments m and v start at zero. */
typedef enum {
    FL_RULE_SGD,             /* w -= rate * g */
    FL_RULE_MOMENTUM,        /* m = beta1 * m + g;  w -= rate * m */
    FL_RULE_ADAGRAD,         /* m += g * g;  w -= rate * g / (sqrt(m + accumulator) + epsilon) */
    FL_RULE_ADAM,            /* m += gain1 * (g - m);  v = beta2 * v + gain2 * g * g;
                              * w -= rate * m / (sqrt(v) * correction + epsilon) */
    FL_RULE_NESTEROV,        /* m = beta1 * m + g;  w -= rate * (g + beta1 * m) */
    FL_RULE_ADADELTA,        /* m = beta2 * m + gain2 * g * g;  d = g * sqrt(v + epsilon) / sqrt(m + epsilon);
                              * v = beta2 * v + gain2 * d * d;  w -= rate * d */
    FL_RULE_RMSPROP,         /* m = beta2 * m + gain2 * g * g;  w -= rate * g / (sqrt(m) + epsilon) */
    FL_RULE_RMSPROP_MOMENTUM /* the same m;  v = beta1 * v + g / (sqrt(m) + epsilon);  w -= rate * v */
} fl_rule;

typedef struct {
    fl_rule rule;
    float rate, weight_decay, pull;
    float beta1, beta2, gain1, gain2, correction, epsilon;
    float accumulator;
    float limit; /* 0 is none */
} fl_update;

/* Checks the settings for a model of so many tensors, and finds their rule. */
fl_status fl_optimizer_check(const fl_optimizer_settings *settings, size_t tensors, fl_rule *rule,
                             fl_error *error);

/* How many values the rule keeps for each weight. */
int fl_rule_moments(fl_rule rule);

/* `step` counts from 1. */
fl_update fl_optimizer_step(const fl_optimizer_settings *settings, fl_rule rule, double learning_rate,
                            uint64_t step);

/* So many times a gradient that never changes, and so many times the momentum from before the first step. */
typedef struct {
    double of_gradient, of_momentum;
} fl_blend;

/* What a run of SGD's steps would make of those two. The other rules are not linear, and go no distance. */
typedef struct {
    fl_blend momentum, distance;
} fl_course;

#define FL_COURSE_START ((fl_course){.momentum.of_momentum = 1})

void fl_course_add(fl_course *course, const fl_update *update);

#endif
