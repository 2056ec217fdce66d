#include "datasets/text/numbers.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST = 400, EXACT_DIGITS = 15 };

static const char digits[] = "0123456789";
static const char *const currencies[] = {"$", "\u20AC", "\u00A3", "\u00A5", NULL};
static const char *const spaces[] = {" ", "\u00A0", "\u202F", "\u2009", "'", "\u2019", NULL};
static const char *const minuses[] = {"-", "\u2212", "\u2013", NULL};

static bool skip(const char **at, const char *const *choices) {
    for (; *choices; choices++) {
        if (**at == **choices && fl_starts_with(*at, *choices)) {
            *at += strlen(*choices);
            return true;
        }
    }
    return false;
}

/* The digits and marks of a number, with a space for any that groups digits. */
typedef struct {
    char text[LONGEST + 1];
    size_t size;
    const char *exponent; /* in the original, from its e */
    size_t exponent_size;
    bool negative, percent;
} parts;

static bool skip_unit(const char **at, parts *found) {
    const char *after = *at;
    skip(&after, spaces);
    found->percent = *after == '%';
    after += found->percent;
    bool unit = found->percent || skip(&after, currencies);
    *at = unit ? after : *at;
    return unit;
}

/* Accounts write a debit as (12.50) or 12.50-. Without a mark, 2- may be a grade or a range. */
static bool take_ending(const char *at, bool bracket, parts *found) {
    bool unit = skip_unit(&at, found);
    if (bracket && *at++ != ')')
        return false;
    if (!found->negative && strpbrk(found->text, ".,"))
        found->negative = skip(&at, minuses);
    if (!unit)
        skip_unit(&at, found);
    return !*at;
}

static bool take_apart(const char *at, parts *found) {
    bool currency = skip(&at, currencies);
    if (currency)
        skip(&at, spaces);
    bool bracket = *at == '(';
    at += bracket;
    found->negative = bracket || skip(&at, minuses);
    at += !found->negative && *at == '+';
    if (currency || skip(&at, currencies))
        skip(&at, spaces);
    for (found->size = 0; found->size < LONGEST; found->size++) {
        const char *after = at;
        if (isdigit((unsigned char)*at) || *at == '.' || *at == ',') {
            found->text[found->size] = *at++;
        } else if (found->size > 0 && skip(&after, spaces) && isdigit((unsigned char)*after)) {
            found->text[found->size] = ' ';
            at = after;
        } else {
            break;
        }
    }
    found->text[found->size] = '\0';
    found->exponent = at;
    if (*at == 'e' || *at == 'E') {
        at += 1 + (at[1] == '-' || at[1] == '+');
        at += strspn(at, digits);
    }
    found->exponent_size = (size_t)(at - found->exponent);
    return take_ending(at, bracket, found) && found->size > 0 && found->exponent_size < 8;
}

/* Whether the first `size` bytes are like 12,345,678, with one kind of separator. */
static bool is_grouped(const char *text, size_t size) {
    size_t lead = strspn(text, digits);
    if (lead == 0 || lead > 3 || text[0] == '0' || lead >= size || (size - lead) % 4 != 0)
        return false;
    for (size_t at = lead; at < size; at += 4)
        if (text[at] != text[lead] || strspn(text + at + 1, digits) != 3)
            return false;
    return true;
}

/* The place of the decimal mark, or the size if there is none. */
static size_t find_mark(const parts *found, char known, fl_number *number) {
    size_t last = found->size;
    while (last > 0 && isdigit((unsigned char)found->text[last - 1]))
        last--;
    if (last == 0 || found->text[--last] == ' ')
        return found->size;
    char mark = found->text[last];
    bool may_group = found->exponent_size == 0 && is_grouped(found->text, found->size);
    bool alone = strspn(found->text, digits) == last;
    bool groups = may_group && (!alone || (known && known != mark));
    number->ambiguous = may_group && alone && !known;
    number->mark = (char)(groups ? '.' + ',' - mark : mark);
    return groups ? found->size : last;
}

fl_number fl_number_read(const char *text, char mark) {
    fl_number number = {0};
    parts found;
    if (!take_apart(text, &found) || found.text[found.size - 1] == ',')
        return number;
    size_t place = find_mark(&found, mark, &number);
    size_t lead = strspn(found.text, digits);
    if (lead != place && (!is_grouped(found.text, place) || found.text[lead] == found.text[place]))
        return (fl_number){0};
    char plain[LONGEST + 8];
    size_t size = 0;
    for (size_t i = 0; i < found.size; i++)
        if (i == place || isdigit((unsigned char)found.text[i]))
            plain[size++] = (char)(i == place ? '.' : found.text[i]);
    memcpy(plain + size, found.exponent, found.exponent_size);
    size += found.exponent_size;
    bool shifted = found.percent && found.exponent_size == 0; /* so that 7% is exactly what 0.07 is */
    memcpy(plain + size, shifted ? "e-2" : "\0\0\0", 4);
    if (!fl_parse_number(plain, &number.value))
        return (fl_number){0};
    number.value /= found.percent && !shifted ? 100 : 1;
    number.value = found.negative && number.value != 0 ? -number.value : number.value;
    number.valid = true;
    return number;
}

const char *fl_number_spell(const char *text, double value, char room[32]) {
    size_t length = strspn(text, digits);
    bool plain = !text[length] && (text[0] != '0' || length == 1);
    bool code =
        !strpbrk(text, ".,") && (length > EXACT_DIGITS || (strpbrk(text, "eE") && !strpbrk(text, "+-")));
    if (plain || code)
        return text;
    fl_format_number(room, value);
    return room;
}
