#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The length of the well-formed UTF-8 character at `text`, or 0. */
static size_t character_length(const char *text) {
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xC2 || bytes[0] > 0xF4)
        return 0;
    size_t length = bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    uint32_t code = bytes[0] & (0xFFU >> (length + 1));
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3FU);
    }
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code < smallest[length] || code > 0x10FFFF || surrogate ? 0 : length;
}

bool fl_vformat(char *out, size_t size, const char *format, va_list arguments) {
    int length = vsnprintf(out, size, format, arguments);
    if (length >= 0 && (size_t)length < size)
        return true;
    size_t last = length < 0 || size < 2 ? 0 : size - 2;
    while (last > 0 && (out[last] & 0xC0) == 0x80)
        last--;
    if (length < 0 || character_length(out + last) == 0)
        out[last] = '\0';
    return false;
}

bool fl_format(char *out, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    bool whole = fl_vformat(out, size, format, arguments);
    va_end(arguments);
    return whole;
}

bool fl_append(char *out, size_t size, const char *format, ...) {
    size_t used = strlen(out);
    va_list arguments;
    va_start(arguments, format);
    bool whole = fl_vformat(out + used, size - used, format, arguments);
    va_end(arguments);
    return whole;
}

void fl_text_add(fl_text *text, const void *bytes, size_t size) {
    if (text->failed)
        return;
    if (size >= text->capacity - text->size) {
        size_t capacity = FL_MAX(2 * text->capacity, text->size + size + 64);
        char *data = realloc(text->data, capacity);
        if (!data) {
            text->failed = true;
            return;
        }
        text->data = data;
        text->capacity = capacity;
    }
    if (size > 0)
        memcpy(text->data + text->size, bytes, size);
    text->size += size;
    text->data[text->size] = '\0';
}

void fl_text_printf(fl_text *text, const char *format, ...) {
    char *piece = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&piece, format, arguments);
    va_end(arguments);
    if (length < 0) {
        text->failed = true;
        return;
    }
    fl_text_add(text, piece, (size_t)length);
    free(piece);
}

void fl_text_free(fl_text *text) {
    free(text->data);
    *text = (fl_text){0};
}

bool fl_parse_integer(const char *text, int64_t *value) {
    if (!isdigit((unsigned char)text[text[0] == '-' || text[0] == '+']))
        return false;
    char *end = NULL;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return errno == 0 && *end == '\0';
}

bool fl_parse_number(const char *text, double *value) {
    if (text[strspn(text, "0123456789+-.eE")] != '\0')
        return false;
    char *end = NULL;
    *value = strtod(text, &end);
    return end != text && *end == '\0' && isfinite(*value);
}

void fl_format_number(char out[32], double value) {
    for (int digits = 15; digits <= 17; digits++) {
        fl_format(out, 32, "%.*g", digits, value);
        if (strtod(out, NULL) == value)
            return;
    }
}

/* C0 and C1; U+2028 to U+202E, which break a line or turn the rest of it round; and the isolates, U+2066 to
 * U+2069. */
static bool is_control(const unsigned char *bytes, size_t length) {
    if (length == 3 && bytes[0] == 0xE2)
        return (bytes[1] == 0x80 && bytes[2] >= 0xA8 && bytes[2] <= 0xAE) ||
               (bytes[1] == 0x81 && bytes[2] >= 0xA6 && bytes[2] <= 0xA9);
    return bytes[0] < 0x20 || bytes[0] == 0x7F || (bytes[0] == 0xC2 && bytes[1] < 0xA0);
}

void fl_make_printable(char *text) {
    while (*text) {
        size_t length = character_length(text);
        if (length == 0 || is_control((const unsigned char *)text, length)) {
            *text = '?';
            length = 1;
        }
        text += length;
    }
}

bool fl_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool fl_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text);
    return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

enum { LONGEST_WORD = 64 };

static size_t edit_distance(const char *a, const char *b) {
    size_t length = strlen(b);
    size_t row[LONGEST_WORD + 1];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; a[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < length; j++) {
            size_t replace = diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]));
            size_t insert = FL_MIN(row[j], row[j + 1]) + 1;
            diagonal = row[j + 1];
            row[j + 1] = FL_MIN(replace, insert);
        }
    }
    return row[length];
}

void fl_suggestion_offer(fl_suggestion *suggestion, const char *candidate) {
    size_t length = strlen(suggestion->word);
    if (length > LONGEST_WORD || strlen(candidate) > LONGEST_WORD)
        return;
    size_t distance = edit_distance(suggestion->word, candidate);
    if (distance <= FL_MAX(2, length / 3) && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

static const char hex_digits[] = "0123456789abcdef";

void fl_hex_encode(char *hex, const uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        hex[2 * i] = hex_digits[bytes[i] >> 4];
        hex[2 * i + 1] = hex_digits[bytes[i] & 15];
    }
    hex[2 * size] = '\0';
}

bool fl_hex_decode(uint8_t *bytes, size_t size, const char *hex) {
    if (strlen(hex) != 2 * size)
        return false;
    for (size_t i = 0; i < size; i++) {
        const char *high = strchr(hex_digits, tolower((unsigned char)hex[2 * i]));
        const char *low = strchr(hex_digits, tolower((unsigned char)hex[2 * i + 1]));
        if (!high || !low)
            return false;
        bytes[i] = (uint8_t)((high - hex_digits) << 4 | (low - hex_digits));
    }
    return true;
}
