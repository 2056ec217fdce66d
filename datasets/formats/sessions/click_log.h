/* Gathers the clicks of one split, from any number of files, and puts them into sessions. */
#ifndef FL_DATASETS_FORMATS_SESSIONS_CLICK_LOG_H
#define FL_DATASETS_FORMATS_SESSIONS_CLICK_LOG_H

#include "datasets/dataset.h"

/* `paths` are back to back with their terminators. Rows with one session id make one session, in whichever
 * files they are. Sessions from lines come first, in their order, and then those from tables, by their first
 * click's time. The dataset is not yet numbered by a vocabulary. The caller frees it whatever the result. */
fl_status fl_click_log_read(const fl_text *paths, const fl_columns *columns, fl_dataset **dataset,
                            fl_error *error);

#endif
