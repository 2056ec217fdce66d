#include "base/figure.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *prefix;
    double (*apply)(double mean);
} functions[] = {{"root:", sqrt}, {"exp:", exp}};

const char *fl_figure_name(const char *name) {
    for (size_t i = 0; i < FL_COUNT(functions); i++)
        if (fl_starts_with(name, functions[i].prefix))
            return name + strlen(functions[i].prefix);
    return name;
}

double fl_figure_value(const char *name, double sum, double count) {
    for (size_t i = 0; i < FL_COUNT(functions); i++)
        if (fl_starts_with(name, functions[i].prefix))
            return functions[i].apply(sum / count);
    return sum / count;
}
