/* Typed reads from one JSON object of a .dlmdl file. The first failure is kept, and after it every read gives
 * its default, so one check at the end is enough. A null or "" counts as absent. */
#ifndef FL_TOOLS_DLMDL_FIELDS_H
#define FL_TOOLS_DLMDL_FIELDS_H

#include "tools/dlmdl/dlmdl.h"

#include <math.h>

typedef struct {
    fl_dlmdl *file;
    fl_status status;
    fl_error *error;
} fl_reading;

typedef struct {
    fl_reading *reading;
    json_t *object, *unread;
    char place[160], prefix[48];
} fl_fields;

/* As a default: the field must be given. */
#define FL_NO_DEFAULT ((double)NAN)

/* `object` may be NULL. `place` starts messages, as "layer Conv1" does. */
fl_fields fl_fields_open(fl_reading *reading, json_t *object, const char *place);
fl_fields fl_fields_child(fl_fields *parent, const char *key);

/* Adds what was not read to the file's unused names. */
void fl_fields_close(fl_fields *fields);

void fl_fields_reject(const fl_fields *fields, const char *format, ...) FL_PRINTF(2, 3);

/* Notes a failed allocation, unless `succeeded`. */
void fl_reading_check(fl_reading *reading, bool succeeded);
void fl_reading_skip(fl_reading *reading, const char *name);

/* The value as it is, or NULL. */
json_t *fl_field(fl_fields *fields, const char *key);

double fl_field_number(fl_fields *fields, const char *key, double initial, double min, double max);
int64_t fl_field_integer(fl_fields *fields, const char *key, double initial, int64_t min, int64_t max);
bool fl_field_flag(fl_fields *fields, const char *key, bool initial);
const char *fl_field_text(fl_fields *fields, const char *key);

/* An index into `choices`, which ends with NULL and matches in either case. With a negative default
 * the field must be given. */
int fl_field_choice(fl_fields *fields, const char *key, int initial, const char *const *choices);
#define FL_CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Reads a list of up to `room` whole numbers, or one alone, and gives their count: 0 if it is absent. */
int fl_field_integers(fl_fields *fields, const char *key, int64_t *values, int room, int64_t min,
                      int64_t max);

#endif
