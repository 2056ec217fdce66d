#include "base/moments.h"

#include <math.h>

/* Chan, Golub and LeVeque, 1979. */
void fl_moments_merge(fl_moments *moments, fl_moments more) {
    if (more.count == 0)
        return;
    double gap = more.mean - moments->mean;
    double share = more.count / (moments->count + more.count);
    moments->squares += more.squares + gap * gap * moments->count * share;
    moments->mean += gap * share;
    moments->count += more.count;
}

bool fl_moments_are_possible(fl_moments moments, double most) {
    const double limit = 2 * FL_MAX_COLUMN_VALUE; /* with room for rounding */
    return moments.count >= 0 && moments.count <= most && moments.count == floor(moments.count) &&
           fabs(moments.mean) <= limit && moments.squares >= 0 &&
           moments.squares <= moments.count * limit * limit;
}

fl_scale fl_moments_scale(fl_moments moments) {
    double deviation = moments.count > 0 ? sqrt(moments.squares / moments.count) : 0;
    return (fl_scale){moments.mean, deviation > 1e-14 * fabs(moments.mean) ? deviation : 1};
}

bool fl_scale_is_valid(fl_scale scale) {
    return isfinite(scale.mean) && isfinite(scale.deviation) && scale.deviation > 0;
}
