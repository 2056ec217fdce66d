/* Words that look alike but differ in their bytes. macOS writes an accent as a character of its own, and most
 * other systems as part of its letter. */
#ifndef FL_DATASETS_TEXT_LETTERS_H
#define FL_DATASETS_TEXT_LETTERS_H

#include <stdbool.h>

/* Gives UTF-8 its composed form (NFC) in place, unless that is longer. Other bytes stay as they are. */
void fl_letters_compose(char *text);

/* As strcasecmp, for every alphabet and either way of writing an accent. */
int fl_letters_compare(const char *first, const char *second);

/* Whether two names differ in case at most. Single letters do not count: a and A are meant to be two. */
bool fl_letters_are_one_word(const char *first, const char *second);

#endif
