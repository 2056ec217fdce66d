/* Numbers as people and spreadsheets write them: 1234.5, 1234,5, 1,234.5, 1.234,5, 1 234,5, 1.2E+03, $12,
 * 12%, (12.50), 12.50-. */
#ifndef FL_DATASETS_TEXT_NUMBERS_H
#define FL_DATASETS_TEXT_NUMBERS_H

#include <stdbool.h>

typedef struct {
    bool valid;
    double value;
    char mark; /* the decimal mark that the text shows to be in use: '.', ',' or 0 */
    /* The text is like 1,234 or 1.234. `mark` is then the character in it, and `value` takes it for the
     * decimal mark, where it may group thousands instead. */
    bool ambiguous;
} fl_number;

/* `mark` settles an ambiguous text, unless it is 0. */
fl_number fl_number_read(const char *text, char mark);

/* One spelling for a number, so that 1, 01, 1.0 and 1,00 are the same category. It is in `room`, or is `text`
 * itself if that may be a code that only looks like a number: 12e34, or more digits than a double holds. */
const char *fl_number_spell(const char *text, double value, char room[32]);

#endif
