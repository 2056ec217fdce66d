/* Lists of synonyms, such as "linear, fc, dense". The first is the one that messages and the manual use. */
#ifndef FL_NN_DESCRIPTION_NAMES_H
#define FL_NN_DESCRIPTION_NAMES_H

#include "base/text.h"

typedef struct {
    char text[64];
} fl_word;

fl_word fl_first_name(const char *names);

/* Choices are such lists, separated by " | ". The text is empty past the last. */
fl_word fl_choice_at(const char *choices, size_t index);

/* Case, underscores, hyphens and a leading "nn." make no difference: nn.MaxPool2d is max_pool2d. */
bool fl_names_hold(const char *names, const char *word);

/* What an unknown word may have been meant as. Offer each list of synonyms, then reject. */
typedef struct {
    const char *word;
    fl_word best;
    size_t distance;
    char all[512];
} fl_guess;

fl_guess fl_guess_for(const char *word);
void fl_guess_offer(fl_guess *guess, const char *names);

/* Names the nearest, or else all. `what` is such as "setting". */
fl_status fl_guess_reject(const fl_guess *guess, const char *what, fl_error *error);

#endif
