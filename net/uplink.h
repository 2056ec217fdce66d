/* A server's or trainer's side of its link to the scheduler: heartbeats, stale orders, and giving up. */
#ifndef FL_NET_UPLINK_H
#define FL_NET_UPLINK_H

#include "net/machine.h"

typedef struct {
    double peer_timeout, give_up_after; /* from the role's own folder, until an order replaces them */
    bool in_process;                    /* the scheduler cannot go away, so no heartbeats are needed */
    int64_t finished_round; /* not 0: the job had ended there, so a silent scheduler is no failure */

    bool started, awaited;
    uint64_t incarnation, sequence; /* of the newest order */
    double heard_at, dialled_at, beat_at;
} fl_uplink;

fl_uplink fl_uplink_make(double peer_timeout, double give_up_after, bool in_process, int64_t finished_round);

/* Call it first for every event. Returns the terms if the event is an order newer than any before. It ends
 * the machine if the scheduler refuses it or stays away. `*beat` says whether to send a heartbeat now. */
const Fl__Terms *fl_uplink_step(fl_uplink *uplink, fl_machine *machine, const fl_event *event, bool *beat);

/* Ends the machine as terms with `leave` say. */
void fl_uplink_leave(fl_machine *machine, const char *failure);

#endif
