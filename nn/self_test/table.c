/* The self-test's results for people. Each row is flushed, so that a run that is cut short leaves them. */
#include "nn/self_test/self_test.h"

#include <math.h>
#include <stdio.h>

#define ROW "%-29s %-8s %-7s %-8s %-6s %-8s %-7s %6s  %s\n"

void fl_self_test_print_heading(void *stream, const fl_device *device) {
    if (device->note[0])
        fprintf(stream, "%s\n", device->note);
    fprintf(stream, "The largest relative difference between %s and the %s CPU kernels:\n\n", device->name,
            fl_self_test_standard(device));
    fprintf(stream, ROW, "Case", "Determ.", "Repeat", "Free", "Limit", "TF32", "Limit", "Time", "Result");
    fflush(stream);
}

typedef struct {
    char text[16];
} cell;

static cell show(const fl_comparison *found, const char *format, double value) {
    cell shown = {"-"};
    if (found->ran)
        fl_format(shown.text, sizeof shown.text, format, value);
    return shown;
}

static void explain(FILE *stream, fl_test_mode mode, const fl_comparison *found) {
    fprintf(stream, "    %s: %s ", fl_test_mode_names[mode], found->worst);
    if (isinf(found->difference))
        fprintf(stream, "is not finite, or should be zero");
    else
        fprintf(stream, "is off by %.1e", found->difference);
    fprintf(stream, "; %d of %d miss, from %s\n", found->misses, found->compared, found->first);
}

void fl_self_test_print_row(void *stream, const fl_test_result *result) {
    const fl_comparison *fixed = &result->modes[FL_MODE_DETERMINISTIC],
                        *repeat = &result->modes[FL_MODE_REPEAT], *any = &result->modes[FL_MODE_FREE],
                        *tf32 = &result->modes[FL_MODE_TF32];
    char seconds[16], verdict[32];
    fl_format(seconds, sizeof seconds, "%.1f s", result->seconds);
    fl_format(verdict, sizeof verdict, "%s", result->passed ? "ok" : "FAILED");
    const int draws = FL_MAX(fixed->draws, FL_MAX(any->draws, tf32->draws));
    if (draws > 1)
        fl_append(verdict, sizeof verdict, " in draw %d", draws);
    const char *repeated = repeat->passed ? "same" : "differs";
    fprintf(stream, ROW, result->name, show(fixed, "%.1e", fixed->difference).text,
            repeat->ran ? repeated : "-", show(any, "%.1e", any->difference).text,
            show(fixed, "%.0e", fixed->limit).text, show(tf32, "%.1e", tf32->difference).text,
            show(tf32, "%.0e", tf32->limit).text, seconds, verdict);
    for (fl_test_mode mode = 0; mode < FL_MODE_COUNT; mode++)
        if (result->modes[mode].ran && !result->modes[mode].passed)
            explain(stream, mode, &result->modes[mode]);
    if (result->error.message[0])
        fprintf(stream, "    %s\n", result->error.message);
    fflush(stream);
}
