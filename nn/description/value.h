/* A tree of values, as a recipe or a card holds it, in a form that needs no library. It owns nothing. */
#ifndef FL_NN_DESCRIPTION_VALUE_H
#define FL_NN_DESCRIPTION_VALUE_H

#include "base/error.h"

#include <stddef.h>

typedef enum {
    FL_VALUE_NULL,
    FL_VALUE_NUMBER,
    FL_VALUE_FLAG,
    FL_VALUE_TEXT,
    FL_VALUE_LIST,
    FL_VALUE_MAPPING
} fl_value_kind;

typedef struct fl_value {
    fl_value_kind kind;
    const char *key; /* of a mapping's item */
    double number;   /* a flag is 0 or 1 */
    const char *text;
    const struct fl_value *items;
    size_t count;
} fl_value;

/* For descriptions in C: `FL_LAYER("conv", FL_NUMBER("outputs", 32), FL_TEXT("padding", "same"))`. */
#define FL_NUMBER(name, value)                                                                               \
    { .kind = FL_VALUE_NUMBER, .key = (name), .number = (double)(value) }
#define FL_TEXT(name, value)                                                                                 \
    { .kind = FL_VALUE_TEXT, .key = (name), .text = (value) }
#define FL_ITEMS(...)                                                                                        \
    .items = (const fl_value[]){__VA_ARGS__}, .count = FL_COUNT(((const fl_value[]){__VA_ARGS__}))
#define FL_LAYER(type, ...)                                                                                  \
    { .kind = FL_VALUE_MAPPING, FL_ITEMS(FL_TEXT("type", type), __VA_ARGS__) }

#endif
