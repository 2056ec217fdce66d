/* A model in the three parts that the federation keeps apart. Each kind of tensor has one home:
 *
 *   shared    What travels in each round, and all that servers know: a float32 vector of the parameters, then
 *             the statistics with the variances last, then the counters, each group in the model's order.
 *             An update is a vector of the same size. Under SCAFFOLD, the parameters are followed by the
 *             servers' control variate, which has a value for each of them and is no part of the model.
 *   personal  One trainer's private tensors, as bytes in their own types.
 *   resident  The private tensors' starting values, laid out likewise, and then the frozen tensors.
 *
 * A counter takes two places of the vector, from an even one so that no slice ends between them. In a model
 * they hold the bits of an int64_t. In an update they hold its change, as first + second * FL_COUNTER_BASE.
 */
#ifndef FL_JOB_PARTS_H
#define FL_JOB_PARTS_H

#include "base/layout.h"
#include "job/recipe.h"

enum { FL_COUNTER_PLACES = 2, FL_COUNTER_BASE = 1 << 20 };

/* Empty when zeroed. */
typedef struct {
    const fl_layout *layout;
    int64_t *places; /* of each tensor: in the shared vector, or for the rest in bytes of `resident` */
    /* Where those begin in the vector, and where it ends. Without controls, `controls` is `statistics`. */
    int64_t controls, statistics, variances, counters, size;
    size_t personal_size, resident_size; /* multiples of 16 */
    char *resident;                      /* NULL in a role that does not need it */
    bool plain;                          /* the shared vector is the whole model in float32, and no more */
} fl_parts;

/* Borrows the layout, which must have a parameter. Free the parts whatever the result. */
fl_status fl_parts_divide(fl_parts *parts, const fl_layout *layout, fl_error *error);
void fl_parts_free(fl_parts *parts);

/* Makes room for controls if the job's strategy has them. Call it before any values are placed. */
fl_status fl_parts_follow_strategy(fl_parts *parts, const fl_recipe *recipe, fl_error *error);

/* Allocates `resident`, zeroed. */
fl_status fl_parts_reserve(fl_parts *parts, fl_error *error);

/* The tensor that holds place `index` of the shared vector, or else the last one before it. A control
 * belongs to its parameter's. */
const fl_tensor *fl_parts_tensor_at(const fl_parts *parts, int64_t index);

/* One trainer's model, or with no `personal` the global one, whose private tensors are as they started. */
typedef struct {
    const fl_parts *parts;
    const float *shared;
    const void *personal;
} fl_weights;

/* Below, `tensor` is an index in the layout, and `values` are that tensor's, in its own type. */

/* Makes them its starting values, in `shared` or in `resident`. */
void fl_parts_start(fl_parts *parts, size_t tensor, const void *values, float *shared);

/* Where its values lie, or NULL if they have to be converted. */
const void *fl_weights_find(const fl_weights *weights, size_t tensor);
void fl_weights_get(const fl_weights *weights, size_t tensor, void *values);

/* Takes what training made of them. A shared tensor's change from what fl_weights_get gives goes in `delta`,
 * a private tensor goes in `personal`, and a frozen one is ignored. */
void fl_weights_subtract(const fl_weights *weights, size_t tensor, const void *values, float *delta,
                         void *personal);

#endif
