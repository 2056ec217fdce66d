/* What kind of sample a recipe's model takes. */
#ifndef FL_TOOLS_FL_JOBGEN_MODEL_KIND_H
#define FL_TOOLS_FL_JOBGEN_MODEL_KIND_H

#include "datasets/format.h"
#include "job/recipe.h"

/* A built-in model has its own kind. A described one takes what its input entry says, or else what `format`
 * holds, or else (with NULL) what its layers suggest. */
fl_status fl_recipe_model_kind(const fl_recipe *recipe, const fl_data_format *format, fl_sample_kind *kind,
                               fl_error *error);

#endif
