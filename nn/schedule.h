/* Learning-rate schedules, by round. A caller may count optimiser steps in their place. */
#ifndef FL_NN_SCHEDULE_H
#define FL_NN_SCHEDULE_H

#include <stdint.h>

typedef struct {
    const char *name; /* constant, step, exponential, cosine, inv */
    int64_t warmup, every, length;
    double factor, floor;
    double power;
} fl_schedule;

/* The multiplier of the learning rate in a round, counted from 1.
 *   step         multiplies by `factor` after each `every` rounds, as torch's StepLR does
 *   exponential  multiplies by `factor` after each round
 *   cosine       falls from 1 to `floor` over `length` rounds, as CosineAnnealingLR does, and stays there
 *   inv          (1 + factor * finished rounds) ^ -power, as Caffe's
 * Each is also multiplied by round / warmup while round < warmup. An unknown name gives NaN. */
double fl_schedule_factor(const fl_schedule *schedule, int64_t round);

#endif
