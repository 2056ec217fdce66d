/* What the scheduler tells trainers and servers. An order is built from the present state alone. */
#include "scheduler/state.h"

static Fl__Terms make_terms(fl_scheduler *scheduler, bool leave) {
    Fl__Terms terms = FL__TERMS__INIT;
    terms.peer_timeout = scheduler->recipe->federation.peer_timeout;
    terms.give_up_after = scheduler->recipe->federation.give_up_after;
    terms.rounds = (uint64_t)scheduler->last_round;
    terms.run = scheduler->history.run;
    terms.generation = scheduler->generation;
    terms.leave = leave;
    if (leave)
        terms.failure = scheduler->failure;
    return terms;
}

static Fl__Message make_envelope(const fl_scheduler *scheduler, const fl_contact *to,
                                 Fl__Message__BodyCase body) {
    Fl__Message message = FL__MESSAGE__INIT;
    message.round = (uint64_t)scheduler->round;
    message.recipient = to->incarnation;
    message.body_case = body;
    return message;
}

void fl_order_trainer(fl_scheduler *scheduler, uint32_t trainer) {
    const fl_member *member = &scheduler->members[trainer];
    if (!member->contact.present)
        return;
    const fl_seat *seat = fl_seat_of(scheduler, member);
    bool missed_the_model = scheduler->task == FL__TASK__TASK_FINISH && seat && seat->state == FL_DROPPED;
    Fl__Terms terms = make_terms(scheduler, scheduler->trainers_dismissed || missed_the_model);
    uint32_t ports[FL_MAX_SERVERS];
    for (uint32_t server = 0; server < scheduler->slicing.servers; server++)
        ports[server] = scheduler->servers[server].port;
    Fl__TrainerOrder order = FL__TRAINER_ORDER__INIT;
    order.terms = &terms;
    order.server_ports = ports;
    order.n_server_ports = scheduler->slicing.servers;
    if (seat && seat->state == FL_DROPPED && seat->reason) {
        order.dropped = seat->reason;
    } else if (seat && fl_seat_is_open(seat) && seat->state != FL_WANTS_DOWNLOAD) {
        order.assignment = seat->assignment;
        order.task = seat->task;
        order.work = seat->work;
        order.model_round = (uint64_t)seat->model_round;
        order.turns = member->turns;
        order.state_round = member->state_round;
        order.oldest_round = (uint64_t)FL_MIN(fl_oldest_durable(scheduler), seat->oldest_round);
        if (seat->credit && seat->credit->confirmed)
            *(seat->credit->upload ? &order.upload_credit : &order.download_credit) = seat->credit->id;
    }
    fl_census_fill_order(scheduler, trainer, &order);
    Fl__MaskingOrder masking;
    fl_places places;
    if (fl_masking_order(scheduler, trainer, &masking, &places))
        order.masking = &masking;
    Fl__Message message = make_envelope(scheduler, &member->contact, FL__MESSAGE__BODY_TRAINER_ORDER);
    if (order.task == FL__TASK__TASK_TRAIN) /* which may have begun in an earlier round */
        message.round = order.model_round + 1;
    message.trainer_order = &order;
    fl_send(&scheduler->machine, FL_PEER(FL_TRAINER, trainer), &message);
}

void fl_order_server(fl_scheduler *scheduler, uint32_t server) {
    const fl_contact *contact = &scheduler->servers[server].contact;
    if (!contact->present || scheduler->restore_pending)
        return;
    Fl__Terms terms = make_terms(scheduler, scheduler->servers_dismissed);
    Fl__Checkpoint checkpoints[FL_JOURNAL_CHECKPOINTS];
    Fl__Checkpoint *kept[FL_JOURNAL_CHECKPOINTS];
    for (size_t i = 0; i < FL_JOURNAL_CHECKPOINTS; i++) {
        kept[i] = &checkpoints[i];
        fl__checkpoint__init(kept[i]);
        checkpoints[i].round = (uint64_t)scheduler->history.checkpoints[i].round;
        checkpoints[i].generation = scheduler->history.checkpoints[i].generation;
    }
    Fl__Credit credits[FL_MAX_CREDITS];
    Fl__Credit *listed[FL_MAX_CREDITS];
    Fl__ServerOrder order = FL__SERVER_ORDER__INIT;
    order.terms = &terms;
    order.restore = kept[scheduler->fallback];
    order.keep = kept;
    order.n_keep = scheduler->history.checkpoint_count;
    order.attempt = scheduler->attempt;
    order.total_weight = scheduler->total_weight;
    order.counted_weight = scheduler->phase == FL_APPLYING ? fl_secrecy_counted_weight(scheduler) : 0;
    order.noise = scheduler->secrecy.budget.plan.turn.noise;
    order.population = fl_members_weight(scheduler);
    order.checkpoint = scheduler->checkpoint;
    order.statement = scheduler->servers[server].statement;
    order.finished = scheduler->finished_before || (scheduler->phase == FL_CLOSING && !scheduler->failure[0]);
    Fl__Checkpoint masked_sum;
    fl_unmasking_order(scheduler, &order, &masked_sum);
    fl_krum_order(scheduler, &order);
    if (fl_stopping_needs_model(scheduler))
        order.counted_weight = 0;
    order.credits = listed;
    for (const fl_credit *credit = scheduler->credits; credit < scheduler->credits + FL_MAX_CREDITS;
         credit++) {
        if (credit->id == 0)
            continue;
        Fl__Credit *entry = listed[order.n_credits] = &credits[order.n_credits];
        order.n_credits++;
        fl__credit__init(entry);
        entry->id = credit->id;
        entry->trainer = credit->trainer;
        entry->upload = credit->upload;
        entry->weight = credit->due || scheduler->phase == FL_APPLYING ? credit->weight : 0;
    }
    Fl__Message message = make_envelope(scheduler, contact, FL__MESSAGE__BODY_SERVER_ORDER);
    message.server_order = &order;
    fl_send(&scheduler->machine, FL_PEER(FL_SERVER, server), &message);
}
