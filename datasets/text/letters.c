#include "datasets/text/letters.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unicase.h>
#include <uninorm.h>
#include <unistr.h>

void fl_letters_compose(char *text) {
    const uint8_t *bytes = (const uint8_t *)text;
    size_t size = strlen(text);
    size_t composed_size = 0;
    uint8_t *composed =
        u8_check(bytes, size) ? NULL : u8_normalize(UNINORM_NFC, bytes, size, NULL, &composed_size);
    if (composed && composed_size <= size) {
        memcpy(text, composed, composed_size);
        text[composed_size] = '\0';
    }
    free(composed);
}

int fl_letters_compare(const char *first, const char *second) {
    const uint8_t *one = (const uint8_t *)first;
    const uint8_t *other = (const uint8_t *)second;
    for (; isascii(*one) && isascii(*other); one++, other++)
        if (!*one || tolower(*one) != tolower(*other))
            return tolower(*one) - tolower(*other);
    int order = 0;
    bool compared = u8_casecmp(one, u8_strlen(one), other, u8_strlen(other), NULL, UNINORM_NFD, &order) == 0;
    return compared ? order : u8_strcmp(one, other);
}

bool fl_letters_are_one_word(const char *first, const char *second) {
    return u8_mbsnlen((const uint8_t *)first, strlen(first)) > 1 && fl_letters_compare(first, second) == 0;
}
