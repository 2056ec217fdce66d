/* Times as logs write them. */
#ifndef FL_DATASETS_TEXT_TIMES_H
#define FL_DATASETS_TEXT_TIMES_H

#include <stdint.h>

typedef enum {
    FL_TIME_NONE,     /* not a time */
    FL_TIME_COUNT,    /* a number that is no epoch time from 1990 to 2100, such as a running counter */
    FL_TIME_EPOCH,    /* one that is, in seconds, milliseconds, microseconds or nanoseconds */
    FL_TIME_CLOCK,    /* 10:51:09 */
    FL_TIME_DATE,     /* 2014-04-07, 2014/04/07 or 07.04.2014 */
    FL_TIME_DATE_TIME /* a date, T or a space, a clock, and perhaps a zone; without one it is UTC */
} fl_time_form;

/* Gives nanoseconds since 1970, or since midnight for a clock. A number's unit follows from its size. Refused
 * as ambiguous are 04/07/2014, 1,234, and a long number that a spreadsheet has rounded to 1.39686E+09. */
fl_time_form fl_time_parse(const char *text, int64_t *nanoseconds);

#endif
