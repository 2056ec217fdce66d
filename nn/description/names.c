#include "nn/description/names.h"

#include <string.h>

fl_word fl_first_name(const char *names) {
    fl_word word;
    fl_format(word.text, sizeof word.text, "%.*s", (int)strcspn(names, ","), names);
    return word;
}

fl_word fl_choice_at(const char *choices, size_t index) {
    fl_word word = {{0}};
    for (; choices && index > 0; index--) {
        choices = strchr(choices, '|');
        choices = choices ? choices + 2 : NULL;
    }
    const char *end = choices ? strstr(choices, " |") : NULL;
    if (choices)
        fl_format(word.text, sizeof word.text, "%.*s", end ? (int)(end - choices) : (int)strlen(choices),
                  choices);
    return word;
}

/* NULL after the last. */
static const char *next_name(const char *names) {
    const char *comma = strchr(names, ',');
    return comma ? comma + 2 : NULL;
}

/* A word that is cut here is longer than any name. */
static fl_word simplify(const char *text) {
    fl_word word = {{0}};
    text += fl_starts_with(text, "nn.") ? strlen("nn.") : 0;
    for (size_t length = 0; *text && length + 1 < sizeof word.text; text++)
        if (*text != '_' && *text != '-')
            word.text[length++] = (char)(*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text);
    return word;
}

bool fl_names_hold(const char *names, const char *word) {
    const fl_word wanted = simplify(word);
    for (; names; names = next_name(names))
        if (strcmp(simplify(fl_first_name(names).text).text, wanted.text) == 0)
            return true;
    return false;
}

fl_guess fl_guess_for(const char *word) {
    return (fl_guess){.word = word, .distance = SIZE_MAX};
}

void fl_guess_offer(fl_guess *guess, const char *names) {
    fl_append(guess->all, sizeof guess->all, "%s%s", guess->all[0] ? ", " : "", fl_first_name(names).text);
    const fl_word wanted = simplify(guess->word);
    for (; names; names = next_name(names)) {
        const fl_word name = fl_first_name(names), simple = simplify(name.text);
        fl_suggestion suggestion = {.word = wanted.text};
        fl_suggestion_offer(&suggestion, simple.text);
        if (suggestion.best && suggestion.distance < guess->distance) {
            guess->best = name;
            guess->distance = suggestion.distance;
        }
    }
}

fl_status fl_guess_reject(const fl_guess *guess, const char *what, fl_error *error) {
    char word[64];
    fl_format(word, sizeof word, "%s", guess->word);
    if (guess->best.text[0])
        return FL_REJECT(error, "unknown %s \"%s\"; did you mean \"%s\"?", what, word, guess->best.text);
    return FL_REJECT(error, "unknown %s \"%s\"; there are %s", what, word,
                     guess->all[0] ? guess->all : "none");
}
