/* Waiting for servers and trainers: how long, and saying for whom. */
#include "scheduler/state.h"

#include <string.h>

static bool has_enough(const fl_scheduler *scheduler) {
    return scheduler->ready >= fl_round_attendance(scheduler);
}

static bool has_everyone(const fl_scheduler *scheduler) {
    return scheduler->present + scheduler->excused == scheduler->member_count;
}

static bool lacks_expected(const fl_scheduler *scheduler) {
    for (const fl_member *member = scheduler->members; member < scheduler->members + scheduler->member_count;
         member++)
        if (member->expected && !member->contact.present)
            return true;
    return false;
}

void fl_joining_advance(fl_scheduler *scheduler) {
    fl_machine *machine = &scheduler->machine;
    if (scheduler->phase != FL_JOINING)
        return;
    bool enough = has_enough(scheduler);
    if (has_everyone(scheduler) && !enough) {
        if (scheduler->empty == scheduler->member_count)
            fl_abandon(scheduler, FL_INVALID, "every trainer's shard is empty; check data.path");
        else
            fl_abandon(scheduler, FL_INVALID,
                       "too few trainers can take part: %zu, where a round needs %zu (empty shards: %zu; "
                       "revoked or refused: %zu)",
                       scheduler->ready, fl_round_attendance(scheduler), scheduler->empty,
                       scheduler->excused);
        return;
    }
    scheduler->enough_at = enough ? FL_MIN(scheduler->enough_at, machine->now) : FL_NEVER;
    double deadline = scheduler->enough_at + scheduler->recipe->federation.join_timeout;
    bool lacking = scheduler->joined ? lacks_expected(scheduler) : !has_everyone(scheduler);
    if (lacking && machine->now < deadline) {
        scheduler->census.since = FL_NEVER;
        fl_wake_by(machine, deadline);
        return;
    }
    if (!fl_census_advance(scheduler))
        return;
    if (lacking) {
        fl_say(machine, "starting with %zu of %zu trainers; the rest may join later", scheduler->present,
               scheduler->member_count);
        for (size_t id = 0; id < scheduler->member_count; id++)
            scheduler->members[id].expected = scheduler->members[id].contact.present;
    }
    scheduler->enough_at = FL_NEVER;
    scheduler->joined = true;
    fl_round_open(scheduler);
}

typedef struct {
    char text[120];
    size_t count;
} id_list;

static void list_id(id_list *list, uint32_t id) {
    if (list->count++ < 8)
        fl_append(list->text, sizeof list->text, "%s%u", list->text[0] ? ", " : "", id);
}

static void append_list(char *out, size_t size, const char *noun, const id_list *list) {
    if (list->count > 0)
        fl_append(out, size, "%s%s%s %s", out[0] ? " and " : "", noun, list->count > 1 ? "s" : "",
                  list->text);
    if (list->count > 8)
        fl_append(out, size, " (%zu in all)", list->count);
}

static bool round_is_stuck(const fl_scheduler *scheduler) {
    return scheduler->phase == FL_TRAINING &&
           (fl_seats_open(scheduler) == 0 || fl_masking_lacks_members(scheduler) ||
            fl_round_is_full(scheduler)) &&
           !fl_round_has_enough(scheduler);
}

double fl_blocked_since(const fl_scheduler *scheduler) {
    return FL_MIN(scheduler->blocked_at,
                  round_is_stuck(scheduler) ? scheduler->short_at : fl_unmasking_blocked_since(scheduler));
}

void fl_describe_awaited(const fl_scheduler *scheduler, char *out, size_t size) {
    id_list servers = {0};
    id_list trainers = {0};
    for (uint32_t id = 0; id < scheduler->slicing.servers; id++)
        if (!scheduler->servers[id].contact.present)
            list_id(&servers, id);
    bool stuck = round_is_stuck(scheduler) || fl_unmasking_blocked_since(scheduler) != FL_NEVER;
    for (uint32_t id = 0;
         (!scheduler->joined || scheduler->phase == FL_JOINING || stuck) && id < scheduler->member_count;
         id++) {
        const fl_member *member = &scheduler->members[id];
        const fl_seat *seat = fl_seat_of(scheduler, member);
        bool stalled = seat && seat->state == FL_DROPPED && seat->drop == FL_DROP_STALLED;
        if (stalled || (!member->contact.present && !member->revoked))
            list_id(&trainers, id);
    }
    out[0] = '\0';
    append_list(out, size, "server", &servers);
    append_list(out, size, "trainer", &trainers);
}

static void say_awaited(fl_scheduler *scheduler, bool waiting) {
    enum { REPEAT_SECONDS = 60 };
    fl_machine *machine = &scheduler->machine;
    double pause = FL_MIN(fl_scheduler_heartbeat(scheduler), scheduler->recipe->federation.give_up_after / 2);
    if (!waiting) {
        scheduler->awaited_at = FL_NEVER;
        scheduler->awaited[0] = '\0';
        return;
    }
    scheduler->awaited_at = FL_MIN(scheduler->awaited_at, machine->now + pause);
    if (machine->now >= scheduler->awaited_at) {
        char awaited[sizeof scheduler->awaited];
        fl_describe_awaited(scheduler, awaited, sizeof awaited);
        if (awaited[0] && (strcmp(awaited, scheduler->awaited) != 0 ||
                           machine->now - scheduler->awaited_said_at >= REPEAT_SECONDS)) {
            fl_say(machine, "waiting for %s", awaited);
            memcpy(scheduler->awaited, awaited, sizeof awaited);
            scheduler->awaited_said_at = machine->now;
        }
        scheduler->awaited_at = machine->now + pause;
    }
    fl_wake_by(machine, scheduler->awaited_at);
}

void fl_waiting_watch(fl_scheduler *scheduler) {
    fl_machine *machine = &scheduler->machine;
    if (scheduler->phase == FL_CLOSING || scheduler->finished_before)
        return;
    bool joining = scheduler->phase == FL_JOINING;
    bool blocked = !fl_servers_present(scheduler) || (joining && !has_enough(scheduler));
    scheduler->blocked_at = blocked ? FL_MIN(scheduler->blocked_at, machine->now) : FL_NEVER;
    double since = fl_blocked_since(scheduler);
    say_awaited(scheduler, joining || since != FL_NEVER);
    double limit = scheduler->recipe->federation.give_up_after;
    if (machine->now - since < limit) {
        fl_wake_by(machine, since + limit);
        return;
    }
    char awaited[sizeof scheduler->awaited];
    fl_describe_awaited(scheduler, awaited, sizeof awaited);
    fl_abandon(scheduler, FL_FAILED,
               "gave up after waiting %g s for %s; the job can be resumed by the same commands", limit,
               awaited[0] ? awaited : "enough updates");
}
