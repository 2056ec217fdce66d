/* The recipe's learning-rate multipliers, for each tensor of a model. */
#ifndef FL_TRAINER_LEARNER_RATES_H
#define FL_TRAINER_LEARNER_RATES_H

#include "base/json.h"

/* `patterns` maps tensor names, with the shell's wildcards, to numbers. Where several match, the longest
 * pattern wins, and where none does the multiplier is 1. Refuses a pattern that matches nothing. Gives NULL
 * if there are no patterns; the caller frees the multipliers whatever the result. */
fl_status fl_rate_multipliers_find(json_t *patterns, const fl_layout *layout, double **multipliers,
                                   fl_error *error);

#endif
