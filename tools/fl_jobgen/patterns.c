#include "tools/fl_jobgen/patterns.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { PATTERN_BYTES = FL_MAX_TENSOR_NAME + 8 };

static bool matches_any(const char *pattern, const fl_layout *layout) {
    for (size_t i = 0; i < layout->count; i++)
        if (fnmatch(pattern, layout->tensors[i].name, 0) == 0)
            return true;
    return false;
}

/* The candidates are each name, and what wildcards make of it at each dot. Leaves `best` empty if none is
 * near. */
static void find_nearest(char best[PATTERN_BYTES], const char *pattern, const fl_layout *layout) {
    static const char *const widenings[][2] = {{"", ".*"}, {"*.", ""}, {"*.", ".*"}};
    for (size_t i = 0; i < FL_COUNT(widenings); i++)
        if (fl_format(best, PATTERN_BYTES, "%s%s%s", widenings[i][0], pattern, widenings[i][1]) &&
            matches_any(best, layout))
            return;
    best[0] = '\0';
    fl_suggestion nearest = {.word = pattern};
    for (const fl_tensor *tensor = layout->tensors; tensor < layout->tensors + layout->count; tensor++) {
        for (const char *dot = strchr(tensor->name, '.');; dot = strchr(dot + 1, '.')) {
            char candidate[PATTERN_BYTES];
            if (!dot)
                fl_format(candidate, sizeof candidate, "%s", tensor->name);
            else if (pattern[0] == '*')
                fl_format(candidate, sizeof candidate, "*%s", dot);
            else
                fl_format(candidate, sizeof candidate, "%.*s.*", (int)(dot - tensor->name), tensor->name);
            fl_suggestion_offer(&nearest, candidate);
            if (nearest.best == candidate) {
                memcpy(best, candidate, sizeof candidate);
                nearest.best = best;
            }
            if (!dot)
                break;
        }
    }
}

static fl_status reject_pattern(const char *key, const char *given, const fl_layout *layout,
                                fl_error *error) {
    bool exception = given[0] == '!';
    char best[PATTERN_BYTES];
    find_nearest(best, given + exception, layout);
    if (best[0])
        return FL_REJECT(error, "%s has '%s', which matches no tensor; did you mean '%s%s'?", key, given,
                         exception ? "!" : "", best);
    return FL_REJECT(error, "%s has '%s', which matches no tensor; the names run from %s to %s", key, given,
                     layout->tensors[0].name, layout->tensors[layout->count - 1].name);
}

static bool is_chosen(const json_t *patterns, const char *name) {
    bool chosen = false;
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const char *pattern = json_string_value(json_array_get(patterns, i));
        if (pattern[0] == '!' && fnmatch(pattern + 1, name, 0) == 0)
            return false;
        chosen = chosen || (pattern[0] != '!' && fnmatch(pattern, name, 0) == 0);
    }
    return chosen;
}

static bool shares_a_parameter(const fl_layout *layout) {
    for (size_t i = 0; i < layout->count; i++)
        if (layout->tensors[i].kind == FL_TENSOR_PARAMETER && layout->tensors[i].size > 0)
            return true;
    return false;
}

/* A frozen tensor stays frozen: it does not leave its site either. */
static fl_status mark(fl_layout *layout, const char *key, const json_t *patterns, fl_tensor_kind kind,
                      fl_error *error) {
    if (json_array_size(patterns) == 0)
        return FL_OK;
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const char *pattern = json_string_value(json_array_get(patterns, i));
        if (!matches_any(pattern + (pattern[0] == '!'), layout))
            return reject_pattern(key, pattern, layout, error);
    }
    size_t chosen = 0;
    size_t marked = 0;
    for (fl_tensor *tensor = layout->tensors; tensor < layout->tensors + layout->count; tensor++) {
        if (!is_chosen(patterns, tensor->name))
            continue;
        tensor->kind = tensor->kind == FL_TENSOR_FROZEN ? tensor->kind : kind;
        chosen++;
        marked += tensor->kind == kind;
    }
    if (chosen == 0)
        return FL_REJECT(error, "%s chooses no tensor: a pattern with ! only makes exceptions to the others",
                         key);
    if (marked == 0)
        return FL_REJECT(error, "%s has no effect, since every tensor that it chooses is frozen", key);
    if (!shares_a_parameter(layout))
        return FL_REJECT(error, "%s leaves no parameter for the trainers to train together", key);
    return FL_OK;
}

fl_status fl_job_apply_patterns(fl_job *job, fl_error *error) {
    const fl_recipe *recipe = &job->recipe;
    if (!shares_a_parameter(&job->layout)) {
        fl_error_set(error, "the model has no floating-point parameter to train");
        return fl_recipe_blame(recipe, fl_recipe_is_external(recipe) ? "model.weights" : "model.options",
                               error);
    }
    if (mark(&job->layout, "model.frozen", recipe->model.frozen, FL_TENSOR_FROZEN, error) != FL_OK)
        return fl_recipe_blame(recipe, "model.frozen", error);
    if (mark(&job->layout, "model.private", recipe->model.private, FL_TENSOR_PRIVATE, error) != FL_OK)
        return fl_recipe_blame(recipe, "model.private", error);
    FL_TRY(fl_parts_divide(&job->parts, &job->layout, error));
    return fl_parts_follow_strategy(&job->parts, recipe, error);
}

static bool all_chosen(const char *pattern, const fl_layout *layout, const bool *chosen) {
    for (size_t i = 0; i < layout->count; i++)
        if (!chosen[i] && fnmatch(pattern, layout->tensors[i].name, FNM_NOESCAPE) == 0)
            return false;
    return true;
}

/* The widest pattern for the tensor that takes in only chosen ones: its module's, or its own name. Counters
 * go by their last word. */
static void widen(char pattern[PATTERN_BYTES], const fl_tensor *tensor, const fl_layout *layout,
                  const bool *chosen) {
    const char *last = strrchr(tensor->name, '.');
    if (last && fl_tensor_natural_kind(tensor) == FL_TENSOR_COUNTER) {
        fl_format(pattern, PATTERN_BYTES, "*%s", last);
        if (all_chosen(pattern, layout, chosen))
            return;
    }
    for (const char *dot = strchr(tensor->name, '.'); dot; dot = strchr(dot + 1, '.')) {
        fl_format(pattern, PATTERN_BYTES, "%.*s.*", (int)(dot - tensor->name), tensor->name);
        if (all_chosen(pattern, layout, chosen))
            return;
    }
    fl_format(pattern, PATTERN_BYTES, "%s", tensor->name);
}

void fl_tensors_summarise(fl_text *text, const fl_layout *layout, const bool *chosen) {
    char patterns[5][PATTERN_BYTES];
    size_t count = 0;
    size_t more = 0;
    for (size_t i = 0; i < layout->count; i++) {
        bool told = !chosen[i];
        for (size_t j = 0; j < count && !told; j++)
            told = fnmatch(patterns[j], layout->tensors[i].name, FNM_NOESCAPE) == 0;
        if (!told && count < FL_COUNT(patterns))
            widen(patterns[count++], &layout->tensors[i], layout, chosen);
        else
            more += !told;
    }
    for (size_t j = 0; j < count; j++) {
        fl_make_printable(patterns[j]);
        fl_text_printf(text, "%s%s", j > 0 ? ", " : "", patterns[j]);
    }
    if (more > 0)
        fl_text_printf(text, " and %zu more", more);
}
