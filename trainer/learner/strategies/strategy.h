/* What a strategy changes in a trainer's local steps. A new one is a file here and a row in table.c. */
#ifndef FL_TRAINER_LEARNER_STRATEGIES_STRATEGY_H
#define FL_TRAINER_LEARNER_STRATEGIES_STRATEGY_H

#include "nn/transform.h"
#include "trainer/client/learner.h"

/* A turn, as a strategy sees it. */
typedef struct {
    const fl_turn *turn;
    fl_network *network;
    const float *start;          /* the whole model that the steps begin from; valid only in `begin` */
    float *room;                 /* see fl_turn_room. It may be `start`, and may be written over */
    const void *optimizer_state; /* what they begin from, or NULL */
    float *memory; /* what the trainer's last counted turn left, or zeros; the next one gets it */
} fl_local_turn;

typedef struct {
    const char *name;
    /* Says what the network is to add to the gradients of the shared parameters. */
    void (*choose_transform)(const fl_recipe_strategy *settings, fl_transform_settings *transform);
    bool remembers; /* its `memory` has a value for each shared parameter; otherwise it is NULL */

    /* Before the first step; and, unless it is NULL, once the turn's `delta` has the model's change. */
    fl_status (*begin)(const fl_local_turn *local, fl_error *error);
    void (*finish)(const fl_local_turn *local);
} fl_local_strategy;

extern const fl_local_strategy fl_local_fedprox, fl_local_scaffold;

/* NULL if trainers train as they do for FedAvg. */
const fl_local_strategy *fl_local_strategy_find(const fl_recipe_strategy *settings);

#endif
