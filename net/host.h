/* The shell of a real process: it gives one state machine its links, its timer and its threads. */
#ifndef FL_NET_HOST_H
#define FL_NET_HOST_H

#include "net/descriptors.h"
#include "net/loop.h"

typedef struct fl_host fl_host;

/* What the credentials point to is borrowed for the host's life. */
fl_status fl_host_new(fl_credentials credentials, fl_host **host, fl_error *error);

/* The same in somebody else's program: it leaves that program's signals, limits and allocator alone. */
fl_status fl_host_new_guest(fl_credentials credentials, fl_host **host, fl_error *error);

fl_loop *fl_host_loop(fl_host *host);

/* Waits for running tasks, so free the machine after this. Accepts NULL. */
void fl_host_free(fl_host *host);

/* Port 0 is replaced by the one chosen. */
fl_status fl_host_listen(fl_host *host, fl_address *address, fl_error *error);
fl_status fl_host_dial(fl_host *host, fl_peer peer, const fl_address *address, fl_error *error);

/* Whether a socket with this far end is one that the host dialled. */
bool fl_host_has_link(const fl_host *host, const fl_socket_end *remote);

/* From any thread, once: has `last_word` called on the thread that runs the machine, unless that has ended.
 */
void fl_host_intervene(fl_host *host, void (*last_word)(void *context), void *context);

/* Runs the machine until it ends or a signal stops it, and gives its result. */
fl_status fl_host_run(fl_host *host, fl_machine *machine, fl_error *error);

#endif
