/* Steps that several strategies take. */
#ifndef FL_SERVER_STRATEGIES_STEPS_H
#define FL_SERVER_STRATEGIES_STEPS_H

#include "server/strategies/strategy.h"

/* Moves the values by strategy.server_lr times their change. */
void fl_step_by_server_lr(const fl_step *step);

/* Algorithm 2 of Reddi et al. (2021), which has no correction of bias. Its variants differ only in how they
 * update the second moment, which they do before they call fl_adaptive_move. */
enum { FL_FIRST_MOMENT, FL_SECOND_MOMENT, FL_ADAPTIVE_MOMENTS };
void fl_adaptive_start(const fl_step *step);
void fl_adaptive_move(const fl_step *step);

#endif
