/* The table of recipe keys, from which defaults, checks and the reference page all come. */
#ifndef FL_JOB_RECIPE_KEYS_H
#define FL_JOB_RECIPE_KEYS_H

#include "job/recipe.h"

typedef enum {
    FL_KEY_INTEGER, /* int64_t, within min and max */
    FL_KEY_NUMBER,  /* double, within min and max */
    FL_KEY_FLAG,    /* bool */
    FL_KEY_TEXT,    /* const char *; one of `choices`, if there are any */
    FL_KEY_ADDRESS, /* fl_address */
    FL_KEY_SERVICE, /* fl_address, or `off` */
    FL_KEY_MAPPING, /* json_t *, whose own keys are free */
    FL_KEY_TREE,    /* json_t *, of the form that `check` accepts */
} fl_key_type;

typedef struct {
    const char *name;
    fl_key_type type;
    size_t offset;       /* in fl_recipe */
    const char *initial; /* the default, as YAML */
    const char *help;
    double min, max;
    const char *choices; /* separated by ", " */
    fl_status (*check)(const json_t *value, fl_error *error);
    bool operational;                   /* not part of the job's identity */
    const char *selector, *for_choices; /* it has an effect only while that key is one of these */
    bool or_list;                       /* a mapping that may be a list instead */
} fl_key;

extern const fl_key fl_keys[];
extern const size_t fl_key_count;

/* NULL if there is none. */
const fl_key *fl_key_find(const char *name);

/* A new reference; NULL if out of memory. */
json_t *fl_key_default(const fl_key *key);
bool fl_key_is_default(const fl_key *key, const json_t *value);

/* Checks a given value, and gives a new reference to it in the key's own type: 3 for 3.0, "7" for 7. */
fl_status fl_key_convert(const fl_key *key, json_t *given, json_t **value, fl_error *error);

/* Stores a converted value in the recipe's view. */
void fl_key_store(const fl_key *key, json_t *value, fl_recipe *recipe);

bool fl_choices_hold(const char *choices, const char *word);

/* Refuses the recipe with a message, at the place where the key was set. */
#define BLAME(recipe, key, error, ...) (fl_error_set(error, __VA_ARGS__), fl_recipe_blame(recipe, key, error))

/* recipe_privacy.c's part in fl_recipe_resolve. */
fl_status fl_recipe_resolve_privacy(fl_recipe *recipe, fl_error *error);

/* The parts of recipe_strategy.c, recipe_stop.c, recipe_pairings.c and recipe_masking.c. */
fl_status fl_recipe_resolve_strategy(fl_recipe *recipe, fl_error *error);
fl_status fl_recipe_resolve_stop(fl_recipe *recipe, fl_error *error);
fl_status fl_recipe_check_pairings(const fl_recipe *recipe, fl_error *error);
fl_status fl_recipe_check_masked_cohort(const fl_recipe *recipe, fl_error *error);

/* Appends the Markdown table of all keys. */
void fl_keys_document(fl_text *text);

#endif
