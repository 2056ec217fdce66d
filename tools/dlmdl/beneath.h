/* A .dlmdl file as the defaults beneath a recipe. */
#ifndef FL_TOOLS_DLMDL_BENEATH_H
#define FL_TOOLS_DLMDL_BENEATH_H

#include "job/recipe.h"
#include "tools/dlmdl/dlmdl.h"

bool fl_is_dlmdl_path(const char *path);

/* Opens a recipe that says only `model.file: path`. Free it whatever the result. */
fl_status fl_recipe_open_dlmdl(fl_recipe *recipe, const char *path, fl_error *error);

/* Replaces model.file, if it is set, with model.layers and with values for the keys that were not given. Logs
 * what of the file is not used. */
fl_status fl_recipe_expand_file(fl_recipe *recipe, fl_error *error);

/* The same for a file that has been read, without the log. */
fl_status fl_recipe_adopt(fl_recipe *recipe, const fl_dlmdl *file, fl_error *error);

#endif
