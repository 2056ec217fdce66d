/* Who is there: new and old processes, and silence. */
#include "scheduler/state.h"

fl_freshness fl_contact_hear(fl_scheduler *scheduler, fl_contact *contact, const fl_event *event) {
    const Fl__Message *message = event->message;
    fl_machine *machine = &scheduler->machine;
    bool same = message->incarnation == contact->incarnation;
    if (message->incarnation == 0 || (same && message->sequence <= contact->sequence))
        return FL_STALE;
    /* The newer process keeps the id. The older is a late message, unless both go on reporting. If the newer
     * is gone, the older may be a later one on a clock that was set back. */
    if (message->incarnation < contact->incarnation &&
        machine->now - contact->heard_at < scheduler->recipe->federation.peer_timeout) {
        if (contact->rival_at == 0) {
            contact->rival_at = machine->now;
        } else if (contact->heard_at > contact->rival_at) {
            fl_complain(machine, "two processes run as %s; the newer one keeps the id",
                        fl_peer_format(event->peer).text);
            fl_send_refusal(machine, event->peer, message->incarnation, FL_INVALID,
                            "a newer process has joined with this id");
        }
        return FL_STALE;
    }
    if (!same)
        contact->rival_at = 0;
    contact->incarnation = message->incarnation;
    contact->sequence = message->sequence;
    contact->heard_at = machine->now;
    return same ? FL_SAME_PROCESS : FL_NEW_PROCESS;
}

void fl_member_tally(fl_scheduler *scheduler, const fl_member *member, int sign) {
    size_t one = (size_t)sign; /* wraps to subtract */
    bool excused = member->revoked || member->barred;
    scheduler->excused += excused ? one : 0;
    scheduler->empty += !excused && member->known && member->samples == 0 ? one : 0;
    if (!excused && member->samples > 0) {
        scheduler->weighed += one;
        scheduler->weight += (uint64_t)sign * fl_recipe_weight(scheduler->recipe, member->samples);
    }
    scheduler->present += member->contact.present ? one : 0;
    scheduler->ready += fl_member_has_data(member) ? one : 0;
    scheduler->spent += fl_member_has_data(member) && member->spent ? one : 0;
}

uint64_t fl_members_weight(const fl_scheduler *scheduler) {
    size_t unknown = scheduler->member_count - scheduler->excused - scheduler->empty - scheduler->weighed;
    return scheduler->weight + unknown * (scheduler->weight / FL_MAX(scheduler->weighed, 1));
}

bool fl_member_has_data(const fl_member *member) {
    return member->contact.present && member->samples > 0;
}

void fl_member_lose(fl_scheduler *scheduler, fl_member *member, const char *reason) {
    fl_member_tally(scheduler, member, -1);
    member->contact.present = false;
    fl_member_tally(scheduler, member, 1);
    fl_seat *seat = fl_seat_of(scheduler, member);
    if (reason)
        fl_ledger_blame(scheduler, (uint32_t)(member - scheduler->members), reason);
    if (reason && (!fl_seat_is_open(seat) || fl_secrecy_holds(scheduler)))
        fl_say(&scheduler->machine, "lost trainer %td: %s", member - scheduler->members, reason);
    if (reason && fl_seat_is_open(seat))
        fl_seat_drop(scheduler, seat, FL_DROP_ABSENT, "%s", reason);
    else if (fl_seat_is_open(seat))
        fl_seat_move(scheduler, seat, FL_DONE);
}

bool fl_servers_present(const fl_scheduler *scheduler) {
    for (uint32_t id = 0; id < scheduler->slicing.servers; id++)
        if (!scheduler->servers[id].contact.present)
            return false;
    return true;
}

bool fl_servers_restored(const fl_scheduler *scheduler) {
    for (uint32_t id = 0; id < scheduler->slicing.servers; id++)
        if (scheduler->servers[id].generation != scheduler->generation ||
            scheduler->servers[id].restore_failed)
            return false;
    return true;
}

/* Whether the contact has just fallen silent. `paused` is time for which the scheduler itself did not run. */
static bool times_out(fl_scheduler *scheduler, fl_contact *contact, double paused) {
    if (!contact->present)
        return false;
    contact->heard_at += paused;
    double deadline = contact->heard_at + scheduler->recipe->federation.peer_timeout;
    if (deadline <= scheduler->machine.now)
        return true;
    scheduler->sweep_at = FL_MIN(scheduler->sweep_at, deadline);
    return false;
}

void fl_contacts_sweep(fl_scheduler *scheduler) {
    fl_machine *machine = &scheduler->machine;
    double heartbeat = fl_scheduler_heartbeat(scheduler);
    double gap = machine->now - scheduler->stepped_at;
    scheduler->stepped_at = machine->now;
    if (scheduler->settings.virtual_trainers)
        return;
    if (machine->now >= scheduler->sweep_at) {
        double paused = gap > 2 * heartbeat ? gap : 0;
        scheduler->sweep_at = machine->now + heartbeat;
        char reason[48];
        fl_format(reason, sizeof reason, "silent for %g s", scheduler->recipe->federation.peer_timeout);
        for (size_t id = 0; id < scheduler->member_count; id++)
            if (times_out(scheduler, &scheduler->members[id].contact, paused))
                fl_member_lose(scheduler, &scheduler->members[id], reason);
        for (uint32_t id = 0; id < scheduler->slicing.servers; id++) {
            if (times_out(scheduler, &scheduler->servers[id].contact, paused)) {
                scheduler->servers[id].contact.present = false;
                fl_say(machine, "lost server %u: %s", id, reason);
            }
        }
        if (paused > 0)
            fl_credits_excuse_delay(scheduler);
        fl_credits_review(scheduler);
    }
    fl_wake_by(machine, scheduler->sweep_at);
}
