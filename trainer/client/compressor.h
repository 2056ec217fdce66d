/* Turns a trainer's update into the frames that strategy.compression asks for. */
#ifndef FL_TRAINER_CLIENT_COMPRESSOR_H
#define FL_TRAINER_CLIENT_COMPRESSOR_H

#include "job/recipe.h"
#include "net/encodings/encoding.h"
#include "trainer/client/learner.h"

typedef struct {
    const fl_recipe *recipe;
    const fl_encoding *encoding; /* NULL if the job has none */
    fl_slicing slicing;
    size_t residual_size; /* the bytes that it carries from turn to turn; may be 0 */
    uint32_t *sizes; /* of the last update's frames, as fl_transfer_plan takes them; NULL if it is float32 */
} fl_compressor;

/* Borrows the recipe. */
fl_compressor fl_compressor_make(const fl_recipe *recipe, const fl_parts *parts, fl_slicing slicing);
void fl_compressor_free(fl_compressor *compressor);

/* For a worker thread. Replaces each chunk of the turn's delta by its frame, and `residual` by what is now
 * held back. An update with a value that servers refuse is left as it is, so that they can name the value. */
fl_status fl_compressor_run(fl_compressor *compressor, const fl_turn *turn, float *residual, fl_error *error);

#endif
