#include "net/prometheus.h"

#include "base/file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

void fl_prometheus_family(fl_text *text, const char *name, const char *help) {
    fl_text_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                   fl_ends_with(name, "_total") ? "counter" : "gauge");
}

static void add_label(fl_text *text, fl_label label) {
    char value[256];
    fl_format(value, sizeof value, "%s", label.value);
    fl_make_printable(value);
    fl_text_printf(text, "%s=\"", label.name);
    for (const char *at = value; *at; at++) {
        if (*at == '"' || *at == '\\')
            fl_text_add(text, "\\", 1);
        fl_text_add(text, at, 1);
    }
    fl_text_add(text, "\"", 1);
}

void fl_prometheus_sample(fl_text *text, const char *name, const fl_label *labels, size_t count,
                          double value) {
    fl_text_add(text, name, strlen(name));
    for (size_t i = 0; i < count; i++) {
        fl_text_add(text, i == 0 ? "{" : ",", 1);
        add_label(text, labels[i]);
    }
    char digits[32];
    fl_format_number(digits, value);
    const char *number = isfinite(value) ? digits : isnan(value) ? "NaN" : value > 0 ? "+Inf" : "-Inf";
    fl_text_printf(text, "%s %s\n", count > 0 ? "}" : "", number);
}

void fl_prometheus_single(fl_text *text, const char *name, const char *help, double value) {
    fl_prometheus_family(text, name, help);
    fl_prometheus_sample(text, name, NULL, 0, value);
}

void fl_prometheus_process(fl_text *text) {
    struct timespec used;
    if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) == 0)
        fl_prometheus_single(text, "process_cpu_seconds_total", "User and system CPU time.",
                             (double)used.tv_sec + (double)used.tv_nsec * 1e-9);
    fl_text pages = {0}; /* all of them, then those that are resident */
    fl_error ignored;
    const char *resident =
        fl_file_read("/proc/self/statm", 256, &pages, &ignored) == FL_OK ? strchr(pages.data, ' ') : NULL;
    if (resident)
        fl_prometheus_single(text, "process_resident_memory_bytes", "Resident memory.",
                             (double)strtoll(resident, NULL, 10) * (double)sysconf(_SC_PAGESIZE));
    fl_text_free(&pages);
}
