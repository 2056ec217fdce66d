#ifndef FL_SCHEDULER_COHORT_H
#define FL_SCHEDULER_COHORT_H

#include "base/random.h"

#include <stdbool.h>

/* Draws `count` different numbers below `population`, each set equally likely, in ascending order. The cost
 * follows `count` alone. False if out of memory. */
bool fl_cohort_draw(fl_random *random, uint32_t population, uint32_t count, uint32_t *drawn);

#endif
