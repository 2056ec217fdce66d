/* Small additions to Jansson, whose trees also hold YAML documents. */
#ifndef FL_BASE_JSON_H
#define FL_BASE_JSON_H

#include "base/layout.h"
#include "base/text.h"

#include <jansson.h>

/* Parses an object. A byte-order mark is skipped; `name` is for the message. */
fl_status fl_json_parse(const char *text, size_t size, const char *name, json_t **object, fl_error *error);
fl_status fl_json_read(const char *path, size_t limit, json_t **object, fl_error *error);

/* Writes the value indented, atomically. */
fl_status fl_json_write(const char *path, const json_t *value, fl_error *error);

/* Appends the value as one line, without the line break. Numbers get ten significant digits. */
void fl_json_format(fl_text *text, const json_t *value);

/* Prints the value on stdout as one line, and releases it. NULL, from a failed json_pack, is an error. */
fl_status fl_json_print(json_t *value, fl_error *error);

/* Write and print numbers so that they read back as they were, as those of a model's card must. */
fl_status fl_json_write_exactly(const char *path, const json_t *value, fl_error *error);
fl_status fl_json_print_exactly(json_t *value, fl_error *error);

/* A string from text that may not be UTF-8, such as a path; a number, or null if it is not finite. */
json_t *fl_json_text(const char *text);
json_t *fl_json_number(double value);

/* Refuses, by name, a stored format newer than `known`. `what` is the file or thing that has it. */
fl_status fl_format_check(const char *what, int64_t found, int64_t known, fl_error *error);

/* A layout as [{"name", "dtype", "kind", "shape"}, ...]. The caller frees `layout` whatever the result. */
json_t *fl_layout_to_json(const fl_layout *layout);
fl_status fl_layout_from_json(fl_layout *layout, const json_t *tensors, fl_error *error);

/* Appends a tensor whose shape is a JSON array. */
fl_status fl_layout_add_json(fl_layout *layout, const char *name, const json_t *shape, fl_error *error);
json_t *fl_shape_to_json(const fl_tensor *tensor);

#endif
