/* The shell of a real process: it gives one state machine its links, its timer and its threads. */
#ifndef FL_NET_HOST_H
#define FL_NET_HOST_H

#include "net/machine.h"

typedef struct fl_host fl_host;

/* What the credentials point to is borrowed for the host's life. */
fl_status fl_host_new(fl_credentials credentials, fl_host **host, fl_error *error);

/* Has `observer` called after each of the machine's events. */
void fl_host_observe(fl_host *host, void (*observer)(void *context), void *context);

/* Waits for running tasks, so free the machine after this. Accepts NULL. */
void fl_host_free(fl_host *host);

/* Port 0 is replaced by the one chosen. */
fl_status fl_host_listen(fl_host *host, fl_address *address, fl_error *error);
fl_status fl_host_dial(fl_host *host, fl_peer peer, const fl_address *address, fl_error *error);

/* Runs the machine until it ends or a signal stops it, and gives its result. */
fl_status fl_host_run(fl_host *host, fl_machine *machine, fl_error *error);

#endif
