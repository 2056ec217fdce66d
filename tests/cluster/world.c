#include "tests/cluster/world.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_EVENTS = 400000 };

typedef enum { START, TIMER, ARRIVAL, TASK_RUNS, TASK_ENDS, FAULT } event_kind;

struct pending_event {
    pending_event *next;
    double at;
    event_kind kind;
    node *target;
    uint64_t life;
    fl_peer from;
    fl_packet packet;
    fl_task *task;
    fault trouble;
};

void world_violate(world *self, const char *format, ...) {
    if (self->violation.message[0])
        return;
    va_list arguments;
    va_start(arguments, format);
    fl_vformat(self->violation.message, sizeof self->violation.message, format, arguments);
    va_end(arguments);
}

static void FL_PRINTF(2, 3) trace(const node *who, const char *format, ...) {
    if (!who->home->tracing)
        return;
    printf("%9.3f  %-9s  ", who->home->now, fl_peer_format(who->peer).text);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

static double chance(world *self) {
    return fl_random_uniform(&self->random);
}

static void schedule(node *target, double at, pending_event event) {
    pending_event *added = malloc(sizeof *added);
    if (!added)
        abort();
    *added = event;
    added->at = at;
    added->target = target;
    added->life = target->life;
    pending_event **place = &target->home->events;
    while (*place && (*place)->at <= at)
        place = &(*place)->next;
    added->next = *place;
    *place = added;
}

static node *node_of(world *self, fl_peer peer) {
    uint32_t first = peer.kind == FL_SCHEDULER ? 0
                     : peer.kind == FL_SERVER  ? 1
                                               : 1 + (uint32_t)self->plan.servers;
    return &self->nodes[first + peer.id];
}

static bool is_cut(const node *a, const node *b) {
    double now = a->home->now;
    return now < a->isolated_until || (now < a->cut_until && b->peer.kind == FL_SERVER);
}

static void inspect(node *from, const node *to, const fl_packet *packet, const char *fate) {
    world *self = from->home;
    Fl__Message *message = NULL;
    fl_error error;
    if (fl_wire_decode(packet->header, &message, &error) != FL_OK) {
        world_violate(self, "%s sent a malformed message", fl_peer_format(from->peer).text);
        return;
    }
    /* One download may join an upload that a round left behind at its timeout. */
    if (self->plan.one_credit && message->body_case == FL__MESSAGE__BODY_SERVER_ORDER &&
        message->server_order->n_credits > (self->plan.buffer > 0 && self->plan.round_timeout > 0 ? 2U : 1U))
        world_violate(self, "the scheduler granted more credits than the servers have room for");
    if (self->overhear)
        self->overhear(from, to, message);
    const ProtobufCFieldDescriptor *body =
        protobuf_c_message_descriptor_get_field(&fl__message__descriptor, message->body_case);
    trace(from, "    %s -> %s, round %" PRIu64 "%s", body->name, fl_peer_format(to->peer).text,
          message->round, fate);
    fl_wire_free(message);
}

static double link_seconds(const node *a, const node *b) {
    bool slowed = a->peer.kind == FL_TRAINER && b->peer.kind == FL_SERVER;
    return slowed ? a->home->plan.link_seconds[a->peer.id] : 0;
}

/* Each copy takes its own time, so messages also overtake each other. */
static void transmit(node *from, node *to, const fl_packet *packet) {
    world *self = from->home;
    bool lost = is_cut(from, to) || is_cut(to, from) || chance(self) < self->plan.loss;
    int copies = lost ? 0 : 1 + (chance(self) < self->plan.duplication);
    inspect(from, to, packet, lost ? " (lost)" : copies > 1 ? " (twice)" : "");
    for (int i = 0; i < copies; i++) {
        fl_bytes_retain(packet->header);
        fl_bytes_retain(packet->frame);
        double delay = self->plan.delay * chance(self) * (chance(self) < 0.02 ? 10 : 1);
        schedule(to, self->now + delay + link_seconds(from, to) + link_seconds(to, from),
                 (pending_event){.kind = ARRIVAL, .from = from->peer, .packet = *packet});
    }
}

static void stop(node *self) {
    fl_machine_free(self->machine);
    self->machine = NULL;
    self->life++;
}

static void perform(node *self, const fl_action *action) {
    world *home = self->home;
    if (action->type == FL_ACTION_SEND) {
        transmit(self, node_of(home, action->peer), &action->packet);
    } else if (action->type == FL_ACTION_START) {
        fl_lane lane = action->task->lane;
        double most = lane == FL_LANE_TRAIN  ? home->plan.step_seconds
                      : lane == FL_LANE_DISK ? home->plan.disk_seconds
                                             : home->plan.delay;
        schedule(self, home->now + most * chance(home),
                 (pending_event){.kind = TASK_RUNS, .task = action->task});
    } else if (action->type == FL_ACTION_LOG) {
        trace(self, "%s", action->text);
        home->redrawn |= strstr(action->text, "drawn again") != NULL;
    }
}

/* A learner stops within a step. */
static void end_cancelled_work(node *self) {
    world *home = self->home;
    for (pending_event **place = &home->events; self->busy_for > 0 && *place; place = &(*place)->next) {
        pending_event *event = *place;
        if (event->kind == TASK_ENDS && event->target == self && event->life == self->life &&
            atomic_load(&event->task->cancelled)) {
            *place = event->next;
            schedule(self, home->now, *event);
            free(event);
            self->busy_for = 0;
            return;
        }
    }
}

static void settle(node *self) {
    fl_machine *machine = self->machine;
    world *home = self->home;
    for (size_t i = 0; i < machine->action_count; i++)
        perform(self, &machine->actions[i]);
    fl_machine_clear_actions(machine);
    end_cancelled_work(self);
    if (machine->ended) {
        trace(self, "EXITS %d: %s", machine->status, machine->error.message);
        if (machine->status != FL_OK)
            world_violate(home, "%s failed: %s", fl_peer_format(self->peer).text, machine->error.message);
        self->exited = true;
        stop(self);
    } else if (machine->wake_at < self->timer_at) {
        self->timer_at = machine->wake_at;
        schedule(self, FL_MAX(machine->wake_at, home->now) + 1e-4, (pending_event){.kind = TIMER});
    }
}

/* Work in progress gets some of its writes done. */
static void crash(node *self, double down_for) {
    world *home = self->home;
    if (!self->machine)
        return;
    trace(self, "CRASHES for %.3f s", down_for);
    for (pending_event *event = home->events; event; event = event->next) {
        if (event->kind == TASK_RUNS && event->target == self && event->life == self->life &&
            chance(home) < 0.6) {
            home->writes_left = (int)fl_random_below(&home->random, 3);
            event->task->run(event->task, &event->task->error);
            home->writes_left = -1;
        }
    }
    stop(self);
    schedule(self, home->now + down_for, (pending_event){.kind = START});
}

static void strike(node *self, fault trouble) {
    double until = self->home->now + trouble.lasts;
    if (trouble.kind == CRASH || trouble.kind == CORRUPT_AND_CRASH) {
        bool corrupts = trouble.kind == CORRUPT_AND_CRASH && self->machine && !self->home->corrupted;
        crash(self, trouble.lasts * chance(self->home));
        if (corrupts) {
            trace(self, "ITS NEWEST CHECKPOINT IS CORRUPTED");
            roles_corrupt_newest_checkpoint(self);
        }
        return;
    }
    double *field = trouble.kind == FREEZE    ? &self->frozen_until
                    : trouble.kind == ISOLATE ? &self->isolated_until
                                              : &self->cut_until;
    *field = FL_MAX(*field, until);
    trace(self, "%s for %.3f s",
          trouble.kind == FREEZE    ? "FREEZES"
          : trouble.kind == ISOLATE ? "IS ISOLATED"
                                    : "IS CUT FROM THE SERVERS",
          trouble.lasts);
}

static void deliver(node *self, pending_event *event) {
    world *home = self->home;
    if (home->now < self->frozen_until) {
        schedule(self, self->frozen_until, *event);
        event->packet = (fl_packet){0};
        return;
    }
    if (event->kind == TASK_RUNS) {
        self->busy_for = 0;
        event->task->status = event->task->run(event->task, &event->task->error);
        roles_check_disk(self);
        schedule(self, home->now + self->busy_for + home->plan.delay * chance(home),
                 (pending_event){.kind = TASK_ENDS, .task = event->task});
        return;
    }
    if (event->kind == ARRIVAL) {
        fl_machine_receive(self->machine, home->now, event->from, &event->packet);
    } else if (event->kind == TASK_ENDS) {
        fl_machine_task_done(self->machine, home->now, event->task);
    } else if (home->now >= self->timer_at) {
        self->timer_at = FL_NEVER;
        if (home->now >= self->machine->wake_at) /* as in a real process, only the newest wish is kept */
            fl_machine_wake(self->machine, home->now);
    }
    settle(self);
}

/* A job that its privacy budget ended has rounds left, so a new scheduler looks for its roles again. */
static void recall_those_who_left(world *home) {
    for (node *one = home->nodes + 1; home->plan.dp && one < home->nodes + home->node_count; one++) {
        if (one->exited)
            schedule(one, home->now, (pending_event){.kind = START});
        one->exited = false;
    }
}

static void handle(pending_event *event) {
    node *self = event->target;
    if (event->kind == FAULT) {
        strike(self, event->trouble);
    } else if (event->kind == START) {
        trace(self, "STARTS");
        self->timer_at = FL_NEVER;
        self->frozen_until = 0;
        if (self == self->home->nodes)
            recall_those_who_left(self->home);
        roles_start(self);
        if (!self->machine)
            return;
        fl_machine_wake(self->machine, self->home->now);
        settle(self);
    } else if (self->machine && (event->kind == ARRIVAL || event->life == self->life)) {
        deliver(self, event); /* a late message may well reach the next process */
    }
}

static void drop_first_event(world *self) {
    pending_event *event = self->events;
    self->events = event->next;
    fl_packet_release(&event->packet);
    free(event);
}

static void schedule_scenario(world *self) {
    for (int i = 0; i < self->node_count; i++) {
        schedule(&self->nodes[i], 1 + 10 * self->plan.delay * chance(self), (pending_event){.kind = START});
        for (const fault *one = self->plan.faults; one < self->plan.faults + self->plan.fault_count; one++)
            if (one->node == i || one->node == EVERY_NODE)
                schedule(&self->nodes[i], 1 + one->at, (pending_event){.kind = FAULT, .trouble = *one});
    }
}

void world_start(world *self, const scenario *plan, bool tracing) {
    *self = (world){.plan = *plan, .tracing = tracing, .writes_left = -1};
    self->random = fl_random_stream(plan->seed, "world", 0, 0);
    roles_prepare(self);
    schedule_scenario(self);
}

void world_advance(world *self, double until) {
    for (int count = 0; self->events && !self->violation.message[0] && self->events->at < until; count++) {
        pending_event event = *self->events;
        self->events->packet = (fl_packet){0};
        drop_first_event(self);
        self->now = event.at;
        handle(&event);
        fl_packet_release(&event.packet);
        if (self->nodes[0].exited)
            until = FL_MIN(until, self->now + 100);
        if (count == MAX_EVENTS)
            world_violate(self, "the job has not ended after %d events", MAX_EVENTS);
    }
}

void world_inject(world *self, fl_peer from, fl_peer to, fl_packet packet) {
    schedule(node_of(self, to), self->now, (pending_event){.kind = ARRIVAL, .from = from, .packet = packet});
}

void world_add_fault(world *self, fault trouble) {
    for (int i = 0; i < self->node_count; i++)
        if (trouble.node == i || trouble.node == EVERY_NODE)
            schedule(&self->nodes[i], self->now + trouble.at,
                     (pending_event){.kind = FAULT, .trouble = trouble});
}

void world_free(world *self) {
    while (self->events)
        drop_first_event(self);
    for (int i = 0; i < self->node_count; i++) {
        fl_machine_free(self->nodes[i].machine);
        memory_store_free(&self->nodes[i].disk);
        free(self->nodes[i].saved_model);
    }
    fl_journal_close(self->journal);
    fl_job_free(&self->job);
    fl_text_free(&self->metrics);
    free(self->initial);
    free(self->model);
}
