#include "nn/detection/settings.h"

#include <inttypes.h>
#include <stddef.h>

static fl_status check_count(const char *what, int64_t count, int64_t most, fl_error *error) {
    if (count < 1 || count > most)
        return FL_REJECT(error, "%s must be from 1 to %" PRId64 ", not %" PRId64, what, most, count);
    return FL_OK;
}

fl_status fl_detector_check(const fl_detector_settings *settings, fl_error *error) {
    const fl_framing framing = settings->framing;
    FL_TRY(check_count("long_side", framing.long_side, FL_MAX_PICTURE_SIDE, error));
    FL_TRY(check_count("short_side, which cannot pass long_side,", framing.short_side, framing.long_side,
                       error));
    FL_TRY(check_count("the multiple to pad to", framing.multiple, FL_MAX_PICTURE_SIDE, error));
    FL_TRY(check_count("the number of anchor sizes", settings->size_count, FL_MAX_ANCHOR_SIZES, error));
    FL_TRY(check_count("the number of anchor ratios", settings->ratio_count, FL_MAX_ANCHOR_RATIOS, error));
    const int64_t counts[] = {settings->training.candidates, settings->training.proposals,
                              settings->testing.candidates,  settings->testing.proposals,
                              settings->anchor_samples,      settings->region_samples};
    for (size_t i = 0; i < FL_COUNT(counts); i++)
        FL_TRY(check_count("a count of proposals or samples", counts[i], FL_MAX_PROPOSALS, error));
    return FL_OK;
}
