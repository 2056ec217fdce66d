#include "datasets/images.h"

#include "datasets/class_names.h"
#include "datasets/storage.h"
#include "datasets/text/letters.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { CLASSES_SHOWN = 8 };

static const char *const style_names[] = {
    [FL_LIGHT_ON_DARK] = "light_on_dark", [FL_DARK_ON_LIGHT] = "dark_on_light", [FL_RESIZED] = "resized"};

const char *fl_picture_style_name(fl_picture_style style) {
    return style_names[style];
}

fl_status fl_picture_style_find(const char *name, fl_picture_style *style, fl_error *error) {
    for (size_t i = 0; name && i < FL_COUNT(style_names); i++) {
        if (strcmp(name, style_names[i]) == 0) {
            *style = (fl_picture_style)i;
            return FL_OK;
        }
    }
    return FL_REJECT(error, "pictures must be light_on_dark, dark_on_light or resized");
}

bool fl_class_name_is_number(const char *name, int64_t *number) {
    return name[strspn(name, "0123456789")] == '\0' && fl_parse_integer(name, number);
}

static int32_t find_number(const fl_data_shape *shape, int64_t number) {
    int64_t other = 0;
    bool numbered = false;
    for (int32_t i = 0; shape->vocabulary && i < shape->classes; i++) {
        if (!fl_class_name_is_number(fl_vocabulary_id(shape->vocabulary, (size_t)i), &other))
            continue;
        if (other == number)
            return i;
        numbered = true;
    }
    return !numbered && number < shape->classes ? (int32_t)number : -1;
}

fl_status fl_image_class_find(const fl_data_shape *shape, const char *name, int32_t *label, fl_error *error) {
    int64_t number = 0;
    *label = shape->vocabulary ? fl_vocabulary_find(shape->vocabulary, name) : -1;
    if (*label < 0 && fl_class_name_is_number(name, &number))
        *label = find_number(shape, number);
    if (*label >= 0)
        return FL_OK;
    char known[400] = "";
    if (!shape->vocabulary)
        fl_format(known, sizeof known, "0 to %" PRId64, shape->classes - 1);
    for (size_t i = 0; shape->vocabulary && i < (size_t)FL_MIN(shape->classes, CLASSES_SHOWN); i++)
        fl_append(known, sizeof known, "%s%s", i ? ", " : "", fl_vocabulary_id(shape->vocabulary, i));
    return FL_REJECT(error,
                     "the class '%s' is not among the %" PRId64
                     " that are expected (%s%s); correct it, or list all the classes in data.classes",
                     name, shape->classes, known,
                     shape->vocabulary && shape->classes > CLASSES_SHOWN ? ", ..." : "");
}

static int by_name(const void *first, const void *second) {
    const char *names[] = {*(const char *const *)first, *(const char *const *)second};
    int64_t values[2] = {0};
    bool numbers[] = {fl_class_name_is_number(names[0], &values[0]),
                      fl_class_name_is_number(names[1], &values[1])};
    if (numbers[0] != numbers[1])
        return numbers[0] ? -1 : 1;
    return numbers[0] && values[0] != values[1] ? (values[0] < values[1] ? -1 : 1)
                                                : strcmp(names[0], names[1]);
}

static int by_letters(const void *first, const void *second) {
    return fl_letters_compare(*(const char *const *)first, *(const char *const *)second);
}

static const char **list_sorted(const fl_vocabulary *names, int (*order)(const void *, const void *)) {
    size_t count = fl_vocabulary_size(names);
    const char **list = calloc(count + 1, sizeof *list);
    for (size_t i = 0; list && i < count; i++)
        list[i] = fl_vocabulary_id(names, i);
    if (list)
        qsort(list, count, sizeof *list, order);
    return list;
}

fl_status fl_class_names_check_case(const fl_vocabulary *names, const char *path, fl_error *error) {
    const char **list = list_sorted(names, by_letters);
    fl_status status = list ? FL_OK : FL_NO_MEMORY(error);
    for (size_t i = 1; list && status == FL_OK && i < fl_vocabulary_size(names); i++)
        if (fl_letters_are_one_word(list[i - 1], list[i]))
            status = FL_REJECT(
                error,
                "%s has the classes '%s' and '%s'; spell them alike, or list all the classes in classes.txt",
                path, list[i - 1], list[i]);
    free(list);
    return status;
}

fl_status fl_class_names_sort(fl_vocabulary **names, fl_error *error) {
    size_t count = fl_vocabulary_size(*names);
    const char **list = list_sorted(*names, by_name);
    if (!list)
        return FL_NO_MEMORY(error);
    fl_vocabulary *sorted = NULL;
    fl_status status = fl_vocabulary_new(&sorted, error);
    int32_t index = 0;
    for (size_t i = 0; status == FL_OK && i < count; i++)
        status = fl_vocabulary_add(sorted, list[i], &index, error);
    free(list);
    fl_vocabulary_release(*names);
    *names = sorted;
    return status;
}

/* "Cat" here and "cat" there would silently be two classes. */
static fl_status check_spelling(const char *name, const fl_data_shape *known, const fl_data_shape *own,
                                fl_error *error) {
    for (size_t i = 0; i < (size_t)known->classes; i++) {
        const char *twin = fl_vocabulary_id(known->vocabulary, i);
        if (fl_letters_are_one_word(name, twin) && fl_vocabulary_find(own->vocabulary, twin) < 0)
            return FL_REJECT(error,
                             "one part of the data has the class '%s', and another has '%s'; spell them "
                             "alike, or list both in classes.txt",
                             twin, name);
    }
    return FL_OK;
}

static fl_status widen_classes(fl_data_shape *shape, const fl_data_shape *other, fl_error *error) {
    if (!shape->vocabulary && other->vocabulary) {
        shape->vocabulary = fl_vocabulary_retain(other->vocabulary);
        shape->classes = other->classes;
    }
    if (!shape->vocabulary)
        shape->classes = FL_MAX(shape->classes, other->classes);
    if (!other->vocabulary)
        return FL_OK;
    fl_vocabulary *all = NULL;
    FL_TRY(fl_vocabulary_new(&all, error));
    fl_status status = fl_class_names_merge(all, shape->vocabulary, error);
    int32_t label = 0;
    for (size_t i = 0; status == FL_OK && i < (size_t)other->classes; i++) {
        const char *name = fl_vocabulary_id(other->vocabulary, i);
        if (fl_image_class_find(shape, name, &label, error) != FL_OK &&
            (status = check_spelling(name, shape, other, error)) == FL_OK)
            status = fl_class_name_add(all, name, &label, error);
    }
    if (status == FL_OK && fl_vocabulary_size(all) > (size_t)shape->classes)
        status = fl_class_names_sort(&all, error);
    fl_data_shape_free(shape);
    shape->vocabulary = all;
    shape->classes = all ? (int64_t)fl_vocabulary_size(all) : 0;
    return status;
}

fl_status fl_image_shape_widen(fl_data_shape *shape, const fl_data_shape *other, bool resizable, bool *alike,
                               fl_error *error) {
    bool same_sides = shape->height == other->height && shape->width == other->width;
    *alike = resizable || (same_sides && shape->channels == other->channels);
    if (resizable)
        shape->channels = FL_MAX(shape->channels, other->channels);
    if (resizable && !same_sides)
        shape->height = shape->width = FL_USUAL_PICTURE_SIDE;
    return widen_classes(shape, other, error);
}

fl_status fl_images_relabel(fl_dataset *dataset, const fl_data_shape *shape, fl_error *error) {
    fl_data_shape *own = &dataset->shape;
    int32_t *labels = calloc((size_t)own->classes + 1, sizeof *labels); /* each plus one, once it is known */
    fl_status status = labels ? FL_OK : FL_NO_MEMORY(error);
    for (size_t i = 0; status == FL_OK && i < dataset->size; i++) {
        int32_t old = dataset->labels[i];
        if (labels[old] == 0) {
            char number[16];
            fl_format(number, sizeof number, "%d", old);
            status = fl_image_class_find(
                shape, own->vocabulary ? fl_vocabulary_id(own->vocabulary, (size_t)old) : number,
                &labels[old], error);
            labels[old]++;
        }
        dataset->labels[i] = labels[old] - 1;
    }
    free(labels);
    fl_vocabulary *names = fl_vocabulary_retain(shape->vocabulary);
    fl_data_shape_free(own);
    own->vocabulary = names;
    own->classes = shape->classes;
    return status;
}

fl_status fl_images_check_size(const char *path, const fl_data_shape *found, const fl_data_shape *expected,
                               fl_error *error) {
    if (!expected || (expected->channels == found->channels && expected->height == found->height &&
                      expected->width == found->width))
        return FL_OK;
    return FL_REJECT(error,
                     "%s has images of size %" PRId64 "x%" PRId64 "x%" PRId64 ", but %" PRId64 "x%" PRId64
                     "x%" PRId64 " is expected; resize them, or use the dataset that the model is for",
                     path, found->channels, found->height, found->width, expected->channels, expected->height,
                     expected->width);
}
