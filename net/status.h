/* Answers GET /status with a JSON object, from a thread of its own. */
#ifndef FL_NET_STATUS_H
#define FL_NET_STATUS_H

#include "base/peer.h"

typedef struct fl_status_page fl_status_page;

/* Port 0 is replaced by the one chosen. */
fl_status fl_status_page_new(fl_address *address, fl_status_page **page, fl_error *error);
void fl_status_page_free(fl_status_page *page);

/* Sets the answer, which must be JSON of at most 255 bytes. */
void fl_status_page_set(fl_status_page *page, const char *format, ...) FL_PRINTF(2, 3);

#endif
