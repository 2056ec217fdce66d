/* The page as one HTML document, with its style, script and data inside. */
#ifndef FL_SCHEDULER_WATCH_PAGE_H
#define FL_SCHEDULER_WATCH_PAGE_H

#include "base/file.h"

/* The files in page/, compiled in. */
extern const char fl_page_html[], fl_page_style[], fl_page_script[];

/* A Content-Security-Policy that allows the page's own style and script, and nothing else. A live page may
 * also ask its own server for news. */
typedef struct {
    char text[400];
} fl_page_policy;

fl_status fl_page_policy_make(fl_page_policy *policy, bool live, fl_error *error);

/* `data` is from fl_scene_add_json. */
void fl_page_add(fl_text *text, const fl_page_policy *policy, bool live, fl_span data);

#endif
