/* Credits bound the servers' memory, and carry each update to one verdict that holds on all of them. */
#include "scheduler/state.h"

#include <inttypes.h>

/* The most memory that the transfer takes on any one server. */
static size_t cost(const fl_scheduler *scheduler, bool upload) {
    const fl_slicing *slicing = &scheduler->slicing;
    int64_t slice = slicing->values / slicing->servers + FL_BLOCK_VALUES;
    if (upload)
        return (size_t)slice * fl_recipe_update_width(scheduler->recipe);
    return (size_t)FL_MIN(slice, (FL_WINDOW_CHUNKS + 1) * slicing->chunk_values) * sizeof(float);
}

void fl_credit_release(fl_scheduler *scheduler, fl_credit *credit) {
    if (credit->seat)
        credit->seat->credit = NULL;
    scheduler->credit_count--;
    scheduler->credit_bytes -= cost(scheduler, credit->upload);
    *credit = (fl_credit){0};
    scheduler->servers_stale = true;
}

/* Carried uploads keep their credits until the next round opens, so they must not keep it from opening. */
static bool only_carried_hold_credits(const fl_scheduler *scheduler) {
    for (const fl_credit *credit = scheduler->credits; credit < scheduler->credits + FL_MAX_CREDITS; credit++)
        if (credit->id != 0 &&
            !(credit->upload && credit->seat && fl_seat_is_carried(scheduler, credit->seat)))
            return false;
    return true;
}

static bool has_room(const fl_scheduler *scheduler, bool upload) {
    const fl_virtual_trainers *simulated = scheduler->settings.virtual_trainers;
    if (simulated && !upload &&
        fl_seats_open(scheduler) - scheduler->seats_in[FL_WANTS_DOWNLOAD] >= simulated->at_once)
        return false;
    size_t budget = (size_t)scheduler->recipe->federation.transfer_memory << 20;
    size_t places = FL_MAX_CREDITS - (upload ? 1 : 0);
    return scheduler->credit_count < places && (scheduler->credit_bytes + cost(scheduler, upload) <= budget ||
                                                only_carried_hold_credits(scheduler));
}

/* Only a round with room takes an upload, and no download starts when the model is about to change. */
static bool is_welcome(const fl_scheduler *scheduler, bool upload) {
    if (scheduler->phase == FL_TRAINING)
        return !fl_round_is_full(scheduler);
    return !upload && scheduler->phase != FL_APPLYING;
}

static void grant(fl_scheduler *scheduler, fl_seat *seat, bool upload) {
    size_t place = 0;
    while (scheduler->credits[place].id != 0)
        place++;
    seat->credit = &scheduler->credits[place];
    *seat->credit = (fl_credit){.id = fl_scheduler_new_id(scheduler) + place,
                                .seat = seat,
                                .trainer = seat->trainer,
                                .upload = upload,
                                .progress_at = scheduler->machine.now};
    scheduler->credit_count++;
    scheduler->credit_bytes += cost(scheduler, upload);
    scheduler->servers_stale = true;
    if (!upload)
        seat->model_round = scheduler->model_round;
    fl_seat_move(scheduler, seat, upload ? FL_UPLOADING : FL_DOWNLOADING);
}

/* Accepted updates stay staged while there is room, since servers add several at once for less. */
static void make_room(fl_scheduler *scheduler) {
    for (fl_credit *credit = scheduler->credits; credit < scheduler->credits + FL_MAX_CREDITS; credit++)
        if (credit->weight != 0 && !credit->due)
            credit->due = scheduler->servers_stale = true;
}

/* Downloads go first: each starts a trainer's work, and is over sooner. */
void fl_credits_grant(fl_scheduler *scheduler) {
    if (!fl_servers_restored(scheduler) || scheduler->trainers_dismissed)
        return;
    for (fl_seat_state state = FL_WANTS_DOWNLOAD; state <= FL_WANTS_UPLOAD; state++) {
        fl_seat_queue *queue = &scheduler->queues[state];
        if (!is_welcome(scheduler, state == FL_WANTS_UPLOAD))
            continue;
        while (queue->count > 0 && has_room(scheduler, state == FL_WANTS_UPLOAD)) {
            fl_seat *seat = fl_seat_of(scheduler, &scheduler->members[queue->trainers[queue->first]]);
            queue->first = (queue->first + 1) % scheduler->seat_capacity;
            queue->count--;
            seat->queued[state] = false;
            if (seat->state == state)
                grant(scheduler, seat, state == FL_WANTS_UPLOAD);
        }
        if (queue->count > 0)
            make_room(scheduler);
    }
}

void fl_credits_excuse_delay(fl_scheduler *scheduler) {
    for (size_t place = 0; place < FL_MAX_CREDITS; place++)
        scheduler->credits[place].progress_at = scheduler->machine.now;
}

/* What all servers together say of one credit. */
typedef struct {
    bool known;
    Fl__Stage stage; /* the least */
    uint64_t chunks;
    fl_squares squares;
} consensus;

static consensus gather(const fl_scheduler *scheduler, const fl_credit *credit) {
    consensus all = {.known = true, .stage = FL__STAGE__STAGE_SUMMED};
    for (uint32_t server = 0; server < scheduler->slicing.servers; server++) {
        const fl_credit_view *view = &scheduler->servers[server].credits[credit->id % FL_MAX_CREDITS];
        if (view->id != credit->id)
            return (consensus){.stage = FL__STAGE__STAGE_OPEN};
        all.stage = FL_MIN(all.stage, view->stage);
        all.chunks += view->chunks;
        all.squares += view->squares;
    }
    return all;
}

static void judge(fl_scheduler *scheduler, fl_credit *credit, fl_squares squares) {
    fl_seat *seat = credit->seat;
    double most = fl_secrecy_holds(scheduler) ? scheduler->recipe->privacy.dp.clip
                                              : scheduler->recipe->federation.max_update_norm;
    if (most > 0 && fl_fixed_norm(squares) > most) {
        fl_seat_drop(scheduler, seat, FL_DROP_REFUSED, "update has norm %.6g, over %s (%g)",
                     fl_fixed_norm(squares),
                     fl_secrecy_holds(scheduler) ? "privacy.dp.clip" : "federation.max_update_norm", most);
        return;
    }
    credit->weight = fl_pace_weigh(scheduler, seat);
    if (scheduler->masking) /* the sum must be whole before it is stored */
        credit->due = scheduler->servers_stale = true;
    credit->seat = NULL;
    seat->credit = NULL;
    scheduler->counted_weight += credit->weight;
    scheduler->short_at = FL_NEVER;
    fl_seat_move(scheduler, seat, FL_DONE);
    if (fl_secrecy_holds(scheduler))
        return;
    double done =
        (double)scheduler->seats_in[FL_DONE] / (double)FL_MIN(scheduler->seat_count, scheduler->wanted);
    fl_show_progress(&scheduler->machine,
                     ((double)scheduler->round - 1 + done) / (double)scheduler->recipe->rounds,
                     "round %" PRId64 " of %" PRId64, scheduler->round, scheduler->recipe->rounds);
}

/* A stall is the trainer's only while every server is answering. */
static bool servers_answer(const fl_scheduler *scheduler) {
    for (uint32_t server = 0; server < scheduler->slicing.servers; server++)
        if (scheduler->machine.now - scheduler->servers[server].contact.heard_at >
            2.5 * fl_scheduler_heartbeat(scheduler))
            return false;
    return !scheduler->settings.virtual_trainers;
}

static void watch_progress(fl_scheduler *scheduler, fl_credit *credit, uint64_t chunks) {
    double now = scheduler->machine.now;
    if (chunks != credit->chunks) {
        credit->chunks = chunks;
        credit->progress_at = now;
    }
    /* Progress is heard up to a heartbeat late. A trainer that is wholly silent is left to the sweep. */
    double timeout = scheduler->recipe->federation.peer_timeout;
    double heartbeat = fl_scheduler_heartbeat(scheduler);
    bool heard = now - scheduler->members[credit->trainer].contact.heard_at < timeout / 2;
    if (now - credit->progress_at >= timeout - heartbeat && heard && servers_answer(scheduler))
        fl_seat_drop(scheduler, credit->seat, FL_DROP_STALLED,
                     "its %s made no progress for %g s; can it reach every server?",
                     credit->upload ? "upload" : "download", timeout);
}

void fl_credits_review(fl_scheduler *scheduler) {
    for (fl_credit *credit = scheduler->credits; credit < scheduler->credits + FL_MAX_CREDITS; credit++) {
        if (credit->id == 0)
            continue;
        consensus all = gather(scheduler, credit);
        if (!credit->seat) {
            if (all.stage == FL__STAGE__STAGE_SUMMED)
                fl_credit_release(scheduler, credit);
        } else if (all.known && !credit->confirmed) {
            credit->confirmed = true;
            credit->progress_at = scheduler->machine.now;
            fl_order_trainer(scheduler, credit->trainer);
        } else if (credit->upload && all.stage == FL__STAGE__STAGE_STAGED) {
            if (is_welcome(scheduler, true))
                judge(scheduler, credit, all.squares);
        } else if (credit->confirmed) {
            watch_progress(scheduler, credit, all.chunks);
        }
    }
}
