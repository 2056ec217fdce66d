/* Reads a description's entries, and works out their names and what each reads. */
#include "nn/description/builder.h"

#include <stdlib.h>
#include <string.h>

#define INPUT_NAME "input"

/* A name may be a number, as in torch.nn.Sequential. */
static fl_status read_name(const fl_value *value, char name[FL_MAX_NODE_NAME + 1], fl_error *error) {
    char number[32], printable[FL_MAX_NODE_NAME + 1];
    if (value->kind == FL_VALUE_NUMBER)
        fl_format_number(number, value->number);
    else if (value->kind != FL_VALUE_TEXT || !value->text[0])
        return fl_value_reject("a name", "text", value, error);
    if (!fl_format(printable, sizeof printable, "%s", value->kind == FL_VALUE_TEXT ? value->text : number))
        return FL_REJECT(error, "a name has at most %d bytes", FL_MAX_NODE_NAME);
    memcpy(name, printable, strlen(printable) + 1);
    fl_make_printable(printable);
    if (strcmp(name, printable) == 0)
        return FL_OK;
    name[0] = '\0';
    return FL_REJECT(error, "the name \"%s\" holds a control character", printable);
}

/* The number of steps if there is none. */
static size_t find_step(const fl_steps *steps, const char *name) {
    size_t index = 0;
    while (index < steps->count && strcmp(steps->steps[index].name, name) != 0)
        index++;
    return index == steps->count && strcmp(name, INPUT_NAME) == 0 ? 0 : index;
}

static fl_status read_step(fl_steps *steps, size_t index, const fl_value *value, fl_error *error) {
    fl_step *step = &steps->steps[index];
    fl_error about_name;
    const fl_status status = fl_entry_read(&fl_layer_table, value, &step->entry, error);
    if (step->entry.name)
        FL_TRY(read_name(step->entry.name, step->name, status == FL_OK ? error : &about_name));
    return status;
}

static fl_word stem_of(const fl_step *step) {
    return fl_first_name(step->entry.type->stem ? step->entry.type->stem : step->entry.type->names);
}

/* The third convolution is conv3, unless another layer was given that name. */
static void name_by_default(fl_steps *steps, size_t index) {
    const fl_step *step = &steps->steps[index];
    const fl_word stem = stem_of(step);
    size_t number = 0;
    for (size_t i = 0; i <= index; i++)
        number += steps->steps[i].entry.type == step->entry.type ||
                  strcmp(stem_of(&steps->steps[i]).text, stem.text) == 0;
    char name[sizeof step->name];
    do
        fl_format(name, sizeof name, "%s%zu", stem.text, number++);
    while (find_step(steps, name) < steps->count);
    fl_format(steps->steps[index].name, sizeof name, "%s", index == 0 ? INPUT_NAME : name);
}

static fl_status find_input(const fl_steps *steps, size_t reader, const fl_value *value, size_t *found,
                            fl_error *error) {
    char name[FL_MAX_NODE_NAME + 1];
    FL_TRY(read_name(value, name, error));
    *found = find_step(steps, name);
    if (*found < reader)
        return FL_OK;
    if (*found < steps->count)
        return FL_REJECT(error,
                         "it reads %s, but a layer can read only those above it, so that there is no cycle",
                         *found == reader ? "itself" : name);
    fl_suggestion nearest = {.word = name};
    for (size_t i = 0; i < reader; i++)
        fl_suggestion_offer(&nearest, steps->steps[i].name);
    if (nearest.best)
        return FL_REJECT(error, "no layer is named %s; did you mean %s?", name, nearest.best);
    return FL_REJECT(error, "no layer is named %s", name);
}

static fl_status link_step(fl_steps *steps, size_t index, fl_error *error) {
    fl_step *step = &steps->steps[index];
    const fl_entry_type *type = step->entry.type;
    const fl_value *given = step->entry.inputs;
    if (find_step(steps, step->name) != index || (index > 0 && strcmp(step->name, INPUT_NAME) == 0))
        return FL_REJECT(error, "another layer has this name");
    if (type->add == fl_add_input)
        return index == 0 && !given
                   ? FL_OK
                   : FL_REJECT(error, "the input must be the first entry, and reads nothing");
    if (type->add == fl_add_loss && index + 1 < steps->count)
        return FL_REJECT(error, "the loss must be the last entry");
    const bool listed = given && given->kind == FL_VALUE_LIST;
    const size_t count = listed ? given->count : 1;
    if (type->joins && (count < 2 || count > FL_MAX_NODE_INPUTS))
        return FL_REJECT(error, "it joins 2 to %d layers, not %zu; name them, as in `inputs: [a, b]`",
                         FL_MAX_NODE_INPUTS, count);
    if (!type->joins && count != 1)
        return FL_REJECT(error, "it reads one layer, not %zu; join several with add or concat", count);
    step->input_count = count;
    step->inputs[0] = index - 1;
    for (size_t i = 0; given && i < count; i++)
        FL_TRY(find_input(steps, index, listed ? &given->items[i] : given, &step->inputs[i], error));
    return FL_OK;
}

/* Tells the steps that it reads what comes after them. Its own readers have done so. */
static fl_status inform_inputs(fl_steps *steps, size_t index, fl_error *error) {
    const fl_step *step = &steps->steps[index];
    const fl_entry_type *type = step->entry.type;
    if (step->readers == 0 && index + 1 < steps->count)
        return FL_REJECT(error, "no layer reads it; name it in the `inputs` of a later one, or remove it");
    const bool sets_width = type->learns && type->settings[0].id == FL_SET_OUTPUTS;
    for (size_t i = 0; i < step->input_count; i++) {
        fl_step *input = &steps->steps[step->inputs[i]];
        input->readers++;
        input->linear_readers += type->add == fl_add_linear;
        input->feeds_outputs |= sets_width || step->feeds_outputs;
        input->feeds_recurrence |= type->add == fl_add_recurrent || (step->feeds_recurrence && !sets_width);
    }
    return FL_OK;
}

static fl_status blame(const fl_steps *steps, size_t index, size_t *blamed, fl_error *error) {
    const fl_step *step = &steps->steps[index];
    *blamed = fl_steps_entry(steps, index);
    if (step->name[0])
        fl_error_prefix(error, "layer %s", step->name);
    else if (step->entry.type)
        fl_error_prefix(error, "layer %zu (%s)", *blamed + 1, fl_first_name(step->entry.type->names).text);
    else
        fl_error_prefix(error, "layer %zu", *blamed + 1);
    return FL_INVALID;
}

fl_status fl_steps_read(const fl_value *layers, fl_steps *steps, size_t *blamed, fl_error *error) {
    *steps = (fl_steps){0};
    *blamed = SIZE_MAX;
    if (layers->kind != FL_VALUE_LIST || layers->count < 1 || layers->count > FL_MAX_ENTRIES)
        return FL_REJECT(error, "the layers must be a list of 1 to %d entries", FL_MAX_ENTRIES);
    steps->steps = calloc(layers->count + 1, sizeof *steps->steps);
    if (!steps->steps)
        return FL_NO_MEMORY(error);
    fl_entry first;
    fl_entry_read(&fl_layer_table, layers->items, &first, error);
    steps->implied_input = !first.type || first.type->add != fl_add_input;
    steps->count = layers->count + steps->implied_input;
    const fl_value input = FL_TEXT(NULL, INPUT_NAME);
    for (size_t i = 0; i < steps->count; i++)
        if (read_step(steps, i, i < steps->implied_input ? &input : &layers->items[fl_steps_entry(steps, i)],
                      error) != FL_OK)
            return blame(steps, i, blamed, error);
    for (size_t i = 0; i < steps->count; i++)
        if (!steps->steps[i].name[0])
            name_by_default(steps, i);
    for (size_t i = 0; i < steps->count; i++)
        if (link_step(steps, i, error) != FL_OK)
            return blame(steps, i, blamed, error);
    for (size_t i = steps->count; i-- > 0;)
        if (inform_inputs(steps, i, error) != FL_OK)
            return blame(steps, i, blamed, error);
    return FL_OK;
}
