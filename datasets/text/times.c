#include "datasets/text/times.h"

#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#define SECOND INT64_C(1000000000)
#define DIGITS "0123456789"

/* 64 bits of nanoseconds span the years 1678 to 2261. */
enum { FIRST_YEAR = 1700, LAST_YEAR = 2200, SPREADSHEET_DIGITS = 6 };

static bool skip(const char **at, const char *word) {
    size_t length = strlen(word);
    bool found = strncasecmp(*at, word, length) == 0;
    *at += found ? length : 0;
    return found;
}

static bool read_field(const char **at, int fewest, int most, int largest, int *value) {
    int digits = 0;
    for (*value = 0; digits < most && isdigit((unsigned char)**at); digits++)
        *value = *value * 10 + (*(*at)++ - '0');
    return digits >= fewest && *value <= largest;
}

/* What the digits after a decimal mark add, where 1 is `unit`. */
static int64_t read_fraction(const char **at, int64_t unit) {
    int64_t sum = 0;
    if ((**at == '.' || **at == ',') && isdigit((unsigned char)(*at)[1]))
        for (++*at; isdigit((unsigned char)**at); ++*at)
            sum += (unit /= 10) * (**at - '0');
    return sum;
}

static bool days_since_1970(int year, int month, int day, int64_t *days) {
    static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    enum { DAYS_BEFORE_1970 = 719162 };
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    if (year < FIRST_YEAR || month < 1 || day < 1 ||
        day > before[month] - before[month - 1] + (leap && month == 2))
        return false;
    int past = year - 1;
    *days = past * 365 + past / 4 - past / 100 + past / 400 + before[month - 1] + (leap && month > 2) + day -
            1 - DAYS_BEFORE_1970;
    return true;
}

static bool read_date(const char **at, int64_t *days) {
    size_t first = strspn(*at, DIGITS);
    char mark[] = {(*at)[first], '\0'};
    int year = 0;
    int month = 0;
    int day = 0;
    bool read = false;
    if (first == 4 && mark[0] && strchr("-/.", mark[0]))
        read = read_field(at, 4, 4, LAST_YEAR, &year) && skip(at, mark) && read_field(at, 1, 2, 12, &month) &&
               skip(at, mark) && read_field(at, 1, 2, 31, &day);
    else if (mark[0] == '.')
        read = read_field(at, 1, 2, 31, &day) && skip(at, mark) && read_field(at, 1, 2, 12, &month) &&
               skip(at, mark) && read_field(at, 4, 4, LAST_YEAR, &year);
    return read && days_since_1970(year, month, day, days);
}

/* The minutes that the zone is ahead of UTC. It must end the text. */
static bool read_zone(const char *at, int *ahead) {
    skip(&at, " ");
    if (!skip(&at, "Z") && !skip(&at, "UTC"))
        skip(&at, "GMT");
    int sign = skip(&at, "+") ? 1 : skip(&at, "-") ? -1 : 0;
    int hours = 0;
    int minutes = 0;
    if (sign != 0 && !read_field(&at, 2, 2, 23, &hours))
        return false;
    if (sign != 0 && (skip(&at, ":") || *at) && !read_field(&at, 2, 2, 59, &minutes))
        return false;
    *ahead = sign * (hours * 60 + minutes);
    return *at == '\0';
}

static bool read_clock(const char *at, int64_t *nanoseconds) {
    int hour = 0;
    int minute = 0;
    int second = 0;
    if (!read_field(&at, 1, 2, 24, &hour) || !skip(&at, ":") || !read_field(&at, 2, 2, 59, &minute) ||
        (skip(&at, ":") && !read_field(&at, 2, 2, 60, &second)))
        return false;
    int64_t fraction = read_fraction(&at, SECOND);
    bool afternoon = skip(&at, " PM") || skip(&at, "PM");
    if (afternoon || skip(&at, " AM") || skip(&at, "AM"))
        hour = hour % 12 + (afternoon ? 12 : 0);
    int ahead = 0;
    if (!read_zone(at, &ahead))
        return false;
    *nanoseconds = ((hour * 60 + minute - ahead) * 60 + second) * SECOND + fraction;
    return true;
}

static int64_t unit_of(double size) {
    return size < 9e9 ? SECOND : size < 9e12 ? SECOND / 1000 : size < 9e15 ? SECOND / 1000000 : 1;
}

static bool read_scientific(const char *text, int64_t *nanoseconds) {
    double value = 0;
    if (!fl_parse_number(text, &value) || fabs(value) >= 9e18 ||
        (fabs(value) >= 1e8 && strcspn(text, "eE") <= SPREADSHEET_DIGITS + 1))
        return false;
    *nanoseconds = llround(value * (double)unit_of(fabs(value)));
    return true;
}

/* Whole-number arithmetic, since a double cannot tell neighbouring nanoseconds apart. */
static bool read_decimal(const char *at, int64_t *nanoseconds) {
    int sign = *at == '-' ? -1 : 1;
    at += *at == '-' || *at == '+';
    size_t digits = strspn(at, DIGITS);
    if (digits == 0 || digits > 19 || (digits == 19 && *at == '9') ||
        (digits <= 3 && at[digits] == ',' && strlen(at + digits + 1) == 3))
        return false;
    int64_t whole = 0;
    while (digits-- > 0)
        whole = whole * 10 + (*at++ - '0');
    int64_t unit = unit_of((double)whole);
    *nanoseconds = sign * (whole * unit + read_fraction(&at, unit));
    return *at == '\0';
}

fl_time_form fl_time_parse(const char *text, int64_t *nanoseconds) {
    if (read_decimal(text, nanoseconds) || (strpbrk(text, "eE") && read_scientific(text, nanoseconds)))
        return *nanoseconds >= 631152000 * SECOND && *nanoseconds < 4102444800 * SECOND ? FL_TIME_EPOCH
                                                                                        : FL_TIME_COUNT;
    if (read_clock(text, nanoseconds))
        return FL_TIME_CLOCK;
    int64_t days = 0;
    int64_t clock = 0;
    if (!read_date(&text, &days))
        return FL_TIME_NONE;
    if (*text && !((skip(&text, "T") || skip(&text, " ")) && read_clock(text, &clock)))
        return FL_TIME_NONE;
    *nanoseconds = days * 86400 * SECOND + clock;
    return *text ? FL_TIME_DATE_TIME : FL_TIME_DATE;
}
