/* Prints what a model expects next in a sequence of items or words, the likeliest first. */
#ifndef FL_TOOLS_FL_MODEL_RANKING_H
#define FL_TOOLS_FL_MODEL_RANKING_H

#include "commands.h"

typedef struct {
    const int32_t *sequence;
    size_t length, most;              /* only the last `most` count */
    json_t *unknown;                  /* the names in it that the model lacks */
    const char *list_key, *entry_key; /* in the JSON */
} fl_next_query;

/* Starts the model. */
fl_status fl_print_next(fl_saved_model *model, const fl_model_settings *settings, const fl_next_query *query,
                        fl_error *error);

#endif
