/* Strings: bounded formatting, a growing buffer, strict number parsing and spelling suggestions. */
#ifndef FL_BASE_TEXT_H
#define FL_BASE_TEXT_H

#include "base/error.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Like snprintf, but cuts between UTF-8 characters. False if it had to cut. */
bool fl_format(char *out, size_t size, const char *format, ...) FL_PRINTF(3, 4);
bool fl_vformat(char *out, size_t size, const char *format, va_list arguments) FL_PRINTF(3, 0);

/* Adds to the string in `out`, cutting likewise. */
bool fl_append(char *out, size_t size, const char *format, ...) FL_PRINTF(3, 4);

/* A growing string, valid when zeroed. A failed allocation sets `failed` and later calls do nothing, so one
 * check at the end is enough. `data` is NULL until something is added. */
typedef struct {
    char *data;
    size_t size, capacity;
    bool failed;
} fl_text;

void fl_text_add(fl_text *text, const void *bytes, size_t size);
void fl_text_printf(fl_text *text, const char *format, ...) FL_PRINTF(2, 3);
void fl_text_free(fl_text *text);

/* Each takes the whole string or nothing. Integers are decimal; numbers are decimal and finite. */
bool fl_parse_integer(const char *text, int64_t *value);
bool fl_parse_number(const char *text, double *value);

/* The shortest form that reads back as the same number. */
void fl_format_number(char out[32], double value);

/* Replaces control characters and broken UTF-8 with '?', so that outside text cannot forge log lines. */
void fl_make_printable(char *text);

bool fl_starts_with(const char *text, const char *prefix);
bool fl_ends_with(const char *text, const char *suffix);

/* Finds the candidate nearest to a mistyped word. Set `word`, offer each candidate, and read `best`, which
 * stays NULL if none is near. */
typedef struct {
    const char *word;
    const char *best;
    size_t distance;
} fl_suggestion;

void fl_suggestion_offer(fl_suggestion *suggestion, const char *candidate);

/* `hex` holds 2 * size characters and a terminator. */
void fl_hex_encode(char *hex, const uint8_t *bytes, size_t size);
bool fl_hex_decode(uint8_t *bytes, size_t size, const char *hex);

#endif
