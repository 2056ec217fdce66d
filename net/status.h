/* A role's HTTP port: /status, /metrics and /healthz.
 *
 * Readers and the event loop share no lock. When a reader wants news, the loop takes a sight between two
 * events, at most 40 times a second, and all else is done on the server's thread. */
#ifndef FL_NET_STATUS_H
#define FL_NET_STATUS_H

#include "net/http.h"
#include "net/loop.h"
#include "net/sight.h"

typedef struct fl_status_page fl_status_page;

/* What is pointed to is borrowed for the page's life. */
typedef struct {
    fl_peer role;
    const char *job; /* its name */

    /* Optional, and called on the server's thread. `serve` gets every other path, and gives a code of 0 for
     * one that it does not know. */
    void (*add_metrics)(void *context, const fl_sight *sight, fl_text *text);
    fl_http_reply (*serve)(void *context, const fl_sight *sight, const char *path);
    void *context;
} fl_status_settings;

/* Port 0 is replaced by the one chosen. The role's state is "loading" until the page follows it. */
fl_status fl_status_page_new(const fl_status_settings *settings, fl_address *address, fl_status_page **page,
                             fl_error *error);

/* For a port that the job can do without. If `wanted` cannot be had, or is `reserved` for another role, it
 * takes a free port. It logs the URL as that of `what`, and why it moved. NULL if the address is off, or if
 * nothing can be served, which it logs too. */
fl_status_page *fl_status_page_offer(const fl_status_settings *settings, fl_address wanted, bool reserved,
                                     const char *what, const char *path);

/* Each of the rest accepts NULL for the page. */

/* Shows the machine from now on. Call it on the loop's thread, or before the loop runs. */
fl_status fl_status_page_follow(fl_status_page *page, fl_loop *loop, const fl_machine *machine, fl_look look,
                                fl_error *error);

/* For a page that is to outlast its loop: shows this sight from now on, and takes what it owns. */
void fl_status_page_settle(fl_status_page *page, fl_sight last);

/* Free the loop that it follows first. */
void fl_status_page_free(fl_status_page *page);

#endif
