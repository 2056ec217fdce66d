#include "net/uplink.h"

#include <inttypes.h>

fl_uplink fl_uplink_make(double peer_timeout, double give_up_after, bool in_process, int64_t finished_round) {
    return (fl_uplink){.peer_timeout = peer_timeout,
                       .give_up_after = give_up_after,
                       .in_process = in_process,
                       .finished_round = finished_round};
}

static const Fl__Terms *take_order(fl_uplink *uplink, fl_machine *machine, const Fl__Message *message) {
    if (message->body_case == FL__MESSAGE__BODY_REFUSAL) {
        fl_end(machine, message->refusal->bad_input ? FL_INVALID : FL_FAILED, "the scheduler refused us: %s",
               message->refusal->reason);
        return NULL;
    }
    bool for_trainer = machine->self.kind == FL_TRAINER;
    if (message->body_case !=
        (for_trainer ? FL__MESSAGE__BODY_TRAINER_ORDER : FL__MESSAGE__BODY_SERVER_ORDER))
        return NULL;
    /* An older incarnation is a late message, unless the newer has fallen silent: then a clock was set back.
     */
    bool fresh = message->incarnation == uplink->incarnation
                     ? message->sequence > uplink->sequence
                     : message->incarnation > uplink->incarnation ||
                           machine->now - uplink->heard_at > uplink->peer_timeout;
    if (!fresh)
        return NULL;
    if (!uplink->in_process && (uplink->awaited || message->incarnation != uplink->incarnation))
        fl_say(machine, "joined the scheduler");
    const Fl__Terms *terms = for_trainer ? message->trainer_order->terms : message->server_order->terms;
    uplink->incarnation = message->incarnation;
    uplink->sequence = message->sequence;
    uplink->heard_at = uplink->dialled_at = machine->now;
    uplink->awaited = false;
    uplink->peer_timeout = terms->peer_timeout;
    uplink->give_up_after = terms->give_up_after;
    uplink->beat_at = FL_MIN(uplink->beat_at, machine->now + fl_heartbeat_interval(terms->peer_timeout));
    return terms;
}

static void watch_silence(fl_uplink *uplink, fl_machine *machine) {
    double silence = machine->now - uplink->heard_at;
    if (uplink->finished_round > 0 && silence >= FL_MIN(uplink->peer_timeout, uplink->give_up_after)) {
        fl_end(machine, FL_OK, "the job is finished, at round %" PRId64 "; no scheduler asks for more",
               uplink->finished_round);
    } else if (silence >= uplink->give_up_after) {
        fl_end(machine, FL_FAILED,
               "gave up after %g s without the scheduler; the job can be resumed by the same commands",
               uplink->give_up_after);
    } else if (!uplink->awaited && silence >= FL_MIN(4 * fl_heartbeat_interval(uplink->peer_timeout),
                                                     uplink->give_up_after / 2)) {
        uplink->awaited = true;
        fl_say(machine, "waiting for the scheduler");
    }
    /* A connection whose other end vanished looks open for a long time. */
    if (machine->now - uplink->dialled_at >= FL_MAX(uplink->peer_timeout, 2)) {
        uplink->dialled_at = machine->now;
        fl_dial(machine, FL_PEER(FL_SCHEDULER, 0), 0);
    }
}

const Fl__Terms *fl_uplink_step(fl_uplink *uplink, fl_machine *machine, const fl_event *event, bool *beat) {
    double now = machine->now;
    *beat = !uplink->started;
    if (!uplink->started) {
        uplink->started = true;
        uplink->heard_at = uplink->dialled_at = uplink->beat_at = now;
        if (uplink->finished_round > 0 && !uplink->in_process)
            fl_say(machine,
                   "the job is finished, at round %" PRId64 "; asking the scheduler whether it wants more",
                   uplink->finished_round);
    }
    bool from_scheduler = event->peer.kind == FL_SCHEDULER;
    const Fl__Terms *terms = event->type == FL_EVENT_MESSAGE && from_scheduler
                                 ? take_order(uplink, machine, event->message)
                                 : NULL;
    if (uplink->in_process)
        return terms;
    *beat = now >= uplink->beat_at || (event->type == FL_EVENT_CONNECTED && from_scheduler);
    if (*beat) {
        /* Time for which we ourselves were stopped is not the scheduler's silence. */
        double late = FL_MAX(now - uplink->beat_at, 0);
        uplink->heard_at = FL_MIN(uplink->heard_at + late, now);
        uplink->dialled_at = FL_MIN(uplink->dialled_at + late, now);
        uplink->beat_at =
            now + FL_MIN(fl_heartbeat_interval(uplink->peer_timeout), uplink->give_up_after / 4);
        watch_silence(uplink, machine);
    }
    fl_wake_by(machine, uplink->beat_at);
    return terms;
}

void fl_uplink_leave(fl_machine *machine, const char *failure) {
    machine->dismissed |= !machine->ended;
    if (failure[0])
        fl_end(machine, FL_FAILED, "the scheduler stopped the job: %s", failure);
    else
        fl_end(machine, FL_OK, "the job is finished");
}
