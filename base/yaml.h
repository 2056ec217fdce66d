/* YAML documents as Jansson trees, through libyaml. */
#ifndef FL_BASE_YAML_H
#define FL_BASE_YAML_H

#include "base/json.h"

/* Nodes are counted with aliases expanded. */
enum { FL_YAML_MAX_BYTES = 1 << 20, FL_YAML_MAX_DEPTH = 32, FL_YAML_MAX_NODES = 200000 };

/* Parses one document in UTF-8 or UTF-16; an empty one is null. Unquoted scalars become null, booleans (yes,
 * no, on and off too), integers or numbers (1e-3 too) where they look like them. If `lines` is an object, it
 * receives the line number of each dotted key, and of a list's first items as "key.0" and so on. Messages
 * start with "<name>:<line>". */
fl_status fl_yaml_parse(const char *text, size_t size, const char *name, json_t **document, json_t *lines,
                        fl_error *error);
fl_status fl_yaml_read(const char *path, json_t **document, json_t *lines, fl_error *error);

/* For a document whose limit is not FL_YAML_MAX_BYTES. */
fl_status fl_yaml_parse_within(size_t max_bytes, const char *text, size_t size, const char *name,
                               json_t **document, json_t *lines, fl_error *error);

/* What an unquoted scalar stands for. NULL if out of memory. */
json_t *fl_yaml_plain_scalar(const char *text);

/* Appends a document that reads back as the same tree. */
void fl_yaml_format(fl_text *text, const json_t *document);

/* Writes it atomically. */
fl_status fl_yaml_write(const char *path, const json_t *document, fl_error *error);

#endif
