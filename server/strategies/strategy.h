/* The servers' side of a strategy: how a round's updates become one change, and how that moves the
 * parameters. Each is one file here, and a row in table.c.
 *
 * A strategy sees at most one block of values at a time, on the sum's thread. What it makes of a value may
 * depend on no other value, and so not on how the model is sliced. A member that is left out means what
 * FedAvg does. */
#ifndef FL_SERVER_STRATEGIES_STRATEGY_H
#define FL_SERVER_STRATEGIES_STRATEGY_H

#include "job/recipe.h"

enum { FL_MAX_MOMENTS = 2 };

/* Values of one kind, to be moved in place. */
typedef struct {
    const fl_recipe_strategy *settings;
    size_t count;
    const double *change; /* the round's, for each value */
    float *values;
    float *moments[FL_MAX_MOMENTS]; /* as many as the strategy keeps */
    /* For controls. As fractions of all trainers' weight: that of the round's trainers, and what all
     * trainers' was a round ago. */
    double share, dilution;
    double counted; /* the weight of the round's updates, as a fraction of what the round had room for */
} fl_step;

/* The same values in each of a round's updates. */
typedef struct {
    const fl_recipe *recipe;
    size_t count, updates;
    const float *const *rows; /* updates x count, by ascending trainer */
    const bool *chosen;       /* for each update, by the scheduler */
} fl_updates;

typedef struct {
    /* Floats of state for each parameter, which are checkpointed with it. They start at 0, unless `start`
     * sets them; it is given no change. */
    size_t moments;
    void (*start)(const fl_step *step);

    /* Statistics and counters take their change as it is, whatever these do. */
    void (*move)(const fl_step *step);
    void (*move_controls)(const fl_step *step);

    /* With these two, servers hold each update until the round ends, and weights play no part. `combine` adds
     * the parameters' change to `sum`, in fixed point with a total weight of 1. Each statistic and counter
     * takes the mean of its changes, less the `cut` largest and the `cut` smallest, which must leave one. */
    void (*combine)(const fl_updates *updates, uint64_t *sum);
    size_t (*cut)(const fl_recipe *recipe, size_t updates);
    bool needs_choice; /* of the scheduler's, among the updates */
} fl_strategy;

/* NULL for a name that the table lacks. */
const fl_strategy *fl_strategy_find(const char *name);

/* The table's rows. */
extern const fl_strategy fl_fedavg, fl_scaffold, fl_fedavgm, fl_fedadam, fl_fedyogi, fl_fedbuff, fl_median,
    fl_trimmed_mean, fl_krum;

#endif
