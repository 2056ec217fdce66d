#include "nn/schedule.h"

#include "base/error.h"

#include <math.h>
#include <string.h>

static double decay(const fl_schedule *schedule, int64_t finished) {
    if (strcmp(schedule->name, "constant") == 0)
        return 1;
    if (strcmp(schedule->name, "step") == 0) {
        const int64_t drops = finished / FL_MAX(schedule->every, 1);
        return pow(schedule->factor, (double)drops);
    }
    if (strcmp(schedule->name, "exponential") == 0)
        return pow(schedule->factor, (double)finished);
    if (strcmp(schedule->name, "cosine") == 0) {
        const double progress = fmin((double)finished / (double)FL_MAX(schedule->length, 1), 1);
        return schedule->floor + (1 - schedule->floor) * (1 + cos(M_PI * progress)) / 2;
    }
    if (strcmp(schedule->name, "inv") == 0)
        return pow(1 + schedule->factor * (double)finished, -schedule->power);
    return NAN;
}

double fl_schedule_factor(const fl_schedule *schedule, int64_t round) {
    const double warmth = round < schedule->warmup ? (double)round / (double)schedule->warmup : 1;
    return warmth * decay(schedule, round - 1);
}
