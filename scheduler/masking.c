/* Secure aggregation while a round trains: the scheduler relays each trainer's keys, and then its encrypted
 * shares. A trainer says that it is done only once it has masked its update, so seats and credits go as in
 * any round. */
#include "scheduler/masking.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SESSIONS = 20 };

fl_status fl_masking_open(fl_scheduler *scheduler, fl_error *error) {
    if (!scheduler->recipe->privacy.secure_aggregation)
        return FL_OK;
    fl_masking *masking = scheduler->masking = calloc(1, sizeof *masking);
    if (!masking)
        return FL_NO_MEMORY(error);
    masking->keyring = scheduler->settings.virtual_trainers
                           ? fl_virtual_keyring
                           : (fl_keyring){.roster = scheduler->settings.roster};
    FL_TRY(fl_journal_seal(scheduler->settings.journal, &masking->seal, error));
    return fl_seal_load(scheduler, error);
}

static void forget(fl_respondent *respondent) {
    free(respondent->dealing);
    free(respondent->shares);
    *respondent = (fl_respondent){0};
}

void fl_masking_free(fl_masking *masking) {
    if (!masking)
        return;
    for (size_t i = 0; i < masking->count; i++)
        forget(&masking->respondents[i]);
    fl_text_free(&masking->seal);
    free(masking);
}

void fl_masking_stop(fl_scheduler *scheduler) {
    fl_masking *masking = scheduler->masking;
    if (!masking)
        return;
    masking->step = FL__STEP__STEP_NONE;
    if (masking->sealing == FL_STORING_SUMS)
        masking->sealing = FL_UNSEALED;
    for (size_t i = 0; i < masking->count; i++) {
        if (scheduler->settings.virtual_trainers) /* so that it ceases to exist */
            fl_order_trainer(scheduler, masking->respondents[i].trainer);
        forget(&masking->respondents[i]);
    }
    masking->count = 0;
}

static fl_seat *seat_of(const fl_scheduler *scheduler, const fl_respondent *respondent) {
    return fl_seat_of(scheduler, &scheduler->members[respondent->trainer]);
}

static fl_respondent *find(const fl_scheduler *scheduler, uint32_t trainer) {
    fl_masking *masking = scheduler->masking;
    for (size_t i = 0; masking && masking->step != FL__STEP__STEP_NONE && i < masking->count; i++)
        if (masking->respondents[i].trainer == trainer)
            return &masking->respondents[i];
    return NULL;
}

static size_t place_of(const fl_masking *masking, const fl_respondent *respondent) {
    return (size_t)(respondent - masking->respondents);
}

bool fl_masking_involves(const fl_scheduler *scheduler, const fl_respondent *respondent) {
    const fl_masking *masking = scheduler->masking;
    if (masking->step >= FL__STEP__STEP_SIGN)
        return fl_places_has(&masking->sum.survivors, place_of(masking, respondent));
    return seat_of(scheduler, respondent)->state != FL_DROPPED;
}

void fl_masking_ask(fl_scheduler *scheduler, Fl__Step step) {
    fl_masking *masking = scheduler->masking;
    masking->step = step;
    masking->enough_at = masking->short_at = FL_NEVER;
    for (size_t i = 0; i < masking->count; i++)
        if (fl_masking_involves(scheduler, &masking->respondents[i]))
            fl_order_trainer(scheduler, masking->respondents[i].trainer);
}

void fl_masking_begin(fl_scheduler *scheduler) {
    fl_masking *masking = scheduler->masking;
    if (!masking)
        return;
    fl_session *session = &masking->circle.session;
    masking->sessions = session->round == (uint64_t)scheduler->round ? masking->sessions + 1 : 1;
    if (masking->sessions > MAX_SESSIONS) {
        fl_abandon(scheduler, FL_FAILED,
                   "round %" PRId64
                   " was begun %d times, and each time too few trainers stayed to unmask it; "
                   "the job can be resumed by the same commands",
                   scheduler->round, MAX_SESSIONS);
        return;
    }
    *session = (fl_session){.round = (uint64_t)scheduler->round, .id = scheduler->attempt};
    memcpy(session->job, scheduler->machine.job, sizeof session->job);
    masking->sum = (fl_masked_sum){0};
    masking->sealing = FL_UNSEALED;
    masking->resumed = false;
    for (size_t i = 0; i < scheduler->seat_count; i++)
        masking->respondents[masking->count++].trainer = scheduler->seats[i].trainer;
    fl_masking_ask(scheduler, FL__STEP__STEP_KEYS);
}

bool fl_masking_admits(const fl_scheduler *scheduler, const fl_seat *seat) {
    const fl_masking *masking = scheduler->masking;
    const fl_respondent *respondent = find(scheduler, seat->trainer);
    return !masking || (respondent && !respondent->out &&
                        (masking->step < FL__STEP__STEP_MASK ||
                         fl_places_has(&masking->sum.dealers, place_of(masking, respondent))));
}

bool fl_masking_lacks_members(const fl_scheduler *scheduler) {
    return scheduler->masking && scheduler->masking->step < FL__STEP__STEP_MASK &&
           scheduler->seat_count - scheduler->seats_in[FL_DROPPED] < scheduler->needed;
}

/* Orders. */

static ProtobufCBinaryData gather(fl_masking *masking, const fl_respondent *to, Fl__Step step,
                                  fl_places *places) {
    size_t each = step == FL__STEP__STEP_MASK ? sizeof(fl_envelope) : sizeof(fl_signature);
    memset(masking->scratch, 0, masking->count * each);
    for (size_t place = 0; place < masking->count; place++) {
        const fl_respondent *from = &masking->respondents[place];
        if (step == FL__STEP__STEP_MASK ? !fl_places_has(&masking->sum.dealers, place) : !from->has_signature)
            continue;
        fl_places_add(places, place);
        memcpy(masking->scratch + place * each,
               step == FL__STEP__STEP_MASK ? from->dealing[place_of(masking, to)].bytes
                                           : from->signature.bytes,
               each);
    }
    return (ProtobufCBinaryData){masking->count * each, masking->scratch};
}

bool fl_masking_order(fl_scheduler *scheduler, uint32_t trainer, Fl__MaskingOrder *order, fl_places *places) {
    fl_masking *masking = scheduler->masking;
    const fl_respondent *respondent = find(scheduler, trainer);
    if (!respondent || !fl_masking_involves(scheduler, respondent))
        return false;
    fl__masking_order__init(order);
    order->session = masking->circle.session.id;
    if (respondent->out || respondent->step >= masking->step)
        return true;
    order->step = respondent->step + 1;
    *places = order->step == FL__STEP__STEP_SIGN ? masking->sum.survivors : (fl_places){0};
    order->places = (ProtobufCBinaryData){sizeof *places, places->bits};
    if (order->step == FL__STEP__STEP_DEAL) {
        order->threshold = masking->circle.threshold;
        order->total_weight = masking->circle.total_weight;
        order->data =
            (ProtobufCBinaryData){masking->count * sizeof(fl_advert), (uint8_t *)masking->circle.adverts};
    } else if (order->step == FL__STEP__STEP_MASK || order->step == FL__STEP__STEP_RELEASE) {
        order->data = gather(masking, respondent, order->step, places);
    }
    return true;
}

/* Reports. */

static void put_out(fl_scheduler *scheduler, fl_respondent *respondent, fl_drop drop, const char *reason) {
    fl_seat *seat = seat_of(scheduler, respondent);
    if (fl_seat_is_open(seat))
        fl_seat_drop(scheduler, seat, drop, "%s", reason);
    else if (!respondent->out && scheduler->phase == FL_UNMASKING && !fl_secrecy_holds(scheduler) &&
             fl_masking_involves(scheduler, respondent))
        fl_complain(&scheduler->machine,
                    "round %" PRId64 ": trainer %u cannot help to unmask the sum: %.400s", scheduler->round,
                    respondent->trainer, reason);
    respondent->out = true;
}

/* Each of these gives the reason for which the trainer cannot go on, or NULL. */

static const char *take_advert(const fl_scheduler *scheduler, fl_respondent *respondent,
                               const fl_advert *advert) {
    const fl_masking *masking = scheduler->masking;
    if (respondent->has_advert && memcmp(advert, &respondent->advert, sizeof *advert) == 0)
        return NULL;
    fl_bits statement;
    if (advert->trainer != respondent->trainer ||
        advert->samples != seat_of(scheduler, respondent)->samples ||
        !fl_advert_statement(&statement, &masking->circle.session, advert) ||
        !fl_keyring_verify(&masking->keyring, respondent->trainer, &advert->signature, &statement))
        return "its keys for the round are not signed with its key on the roster, or not for its samples";
    respondent->advert = *advert;
    respondent->has_advert = true;
    return NULL;
}

static const char *take_signature(const fl_masking *masking, fl_respondent *respondent,
                                  const uint8_t *answer) {
    fl_bits statement;
    if (respondent->has_signature)
        return NULL;
    memcpy(&respondent->signature, answer, sizeof respondent->signature);
    respondent->has_signature =
        fl_survivors_statement(&statement, &masking->sum.binding, &masking->sum.survivors) &&
        fl_keyring_verify(&masking->keyring, respondent->trainer, &respondent->signature, &statement);
    return respondent->has_signature ? NULL : "it signed something other than the list of survivors";
}

static void *keep(fl_scheduler *scheduler, const uint8_t *bytes, size_t size) {
    void *copy = malloc(size + 1);
    if (copy)
        memcpy(copy, bytes, size);
    else
        fl_end(&scheduler->machine, FL_FAILED, "out of memory");
    return copy;
}

static const char *take_answer(fl_scheduler *scheduler, fl_respondent *respondent,
                               ProtobufCBinaryData answer) {
    const fl_masking *masking = scheduler->masking;
    const size_t sizes[] = {[FL__STEP__STEP_KEYS] = sizeof(fl_advert),
                            [FL__STEP__STEP_DEAL] = masking->count * sizeof(fl_envelope),
                            [FL__STEP__STEP_MASK] = sizeof(fl_bits),
                            [FL__STEP__STEP_SIGN] = sizeof(fl_signature),
                            [FL__STEP__STEP_RELEASE] =
                                sizeof(fl_signature) + masking->count * sizeof(fl_bits)};
    Fl__Step step = respondent->step;
    if (answer.len != sizes[step])
        return "its answer for secure aggregation has the wrong size";
    if (step == FL__STEP__STEP_KEYS && masking->step == step) {
        fl_advert advert;
        memcpy(&advert, answer.data, sizeof advert);
        return take_advert(scheduler, respondent, &advert);
    }
    if (step == FL__STEP__STEP_DEAL && masking->step == step && !respondent->dealing)
        respondent->dealing = keep(scheduler, answer.data, answer.len);
    if (step == FL__STEP__STEP_MASK && fl_seat_is_open(seat_of(scheduler, respondent)))
        memcpy(&respondent->binding, answer.data, answer.len);
    if (step == FL__STEP__STEP_RELEASE && masking->step == step && !respondent->shares)
        respondent->shares =
            keep(scheduler, answer.data + sizeof(fl_signature), answer.len - sizeof(fl_signature));
    return step >= FL__STEP__STEP_SIGN && masking->step >= FL__STEP__STEP_SIGN
               ? take_signature(masking, respondent, answer.data)
               : NULL;
}

/* A restarted trainer is led through the steps again, unless it no longer has their secrets, or the scheduler
 * their data. */
static bool has_lost_its_keys(const fl_masking *masking, const fl_respondent *respondent,
                              ProtobufCBinaryData answer) {
    if (masking->resumed)
        return respondent->step == FL__STEP__STEP_KEYS || respondent->step == FL__STEP__STEP_DEAL;
    return respondent->step == FL__STEP__STEP_KEYS && masking->step > FL__STEP__STEP_KEYS &&
           answer.len == sizeof(fl_advert) && memcmp(answer.data, &respondent->advert, answer.len) != 0;
}

void fl_masking_take_report(fl_scheduler *scheduler, uint32_t trainer, const Fl__MaskingReport *report) {
    static const fl_drop drops[] = {[FL__OBJECTION__OBJECTION_UNABLE] = FL_DROP_STALLED,
                                    [FL__OBJECTION__OBJECTION_REFUSED] = FL_DROP_REFUSED,
                                    [FL__OBJECTION__OBJECTION_UNFIT] = FL_DROP_UNFIT};
    const fl_masking *masking = scheduler->masking;
    fl_respondent *respondent = find(scheduler, trainer);
    if (!respondent)
        return;
    bool current = report && report->session == masking->circle.session.id;
    Fl__Step before = respondent->step;
    respondent->step = current ? report->step : FL__STEP__STEP_NONE;
    if (!current || !fl_masking_involves(scheduler, respondent))
        return;
    const char *flaw = NULL;
    if (report->objection != FL__OBJECTION__OBJECTION_NONE)
        put_out(scheduler, respondent, drops[report->objection], report->reason);
    else if (has_lost_its_keys(masking, respondent, report->answer))
        put_out(scheduler, respondent, FL_DROP_STALLED, "it restarted, and lacks this round's shares");
    else if (report->answer.len > 0)
        flaw = take_answer(scheduler, respondent, report->answer);
    if (flaw)
        put_out(scheduler, respondent, FL_DROP_REFUSED, flaw);
    else if (respondent->step != before && respondent->step < masking->step)
        fl_order_trainer(scheduler, trainer);
}

/* Going on. */

bool fl_masking_is_overdue(fl_scheduler *scheduler) {
    fl_masking *masking = scheduler->masking;
    if (scheduler->settings.virtual_trainers)
        return false;
    masking->enough_at = FL_MIN(masking->enough_at, scheduler->machine.now);
    double deadline = masking->enough_at + scheduler->recipe->federation.peer_timeout;
    if (scheduler->machine.now < deadline)
        fl_wake_by(&scheduler->machine, deadline);
    return scheduler->machine.now >= deadline;
}

static bool has_answered(const fl_masking *masking, const fl_respondent *respondent) {
    return masking->step == FL__STEP__STEP_KEYS ? respondent->has_advert : respondent->dealing != NULL;
}

static void close_circle(fl_scheduler *scheduler) {
    fl_masking *masking = scheduler->masking;
    fl_circle *circle = &masking->circle;
    uint64_t weight = 0;
    circle->count = 0;
    for (size_t i = 0; i < masking->count; i++) {
        fl_respondent one = masking->respondents[i];
        masking->respondents[i] = (fl_respondent){0};
        if (!fl_masking_involves(scheduler, &one))
            continue;
        weight += fl_seat_weight(scheduler, seat_of(scheduler, &one));
        circle->adverts[circle->count] = one.advert;
        masking->respondents[circle->count++] = one;
    }
    masking->count = circle->count;
    circle->threshold = scheduler->needed;
    circle->total_weight = scheduler->total_weight =
        FL_MIN(scheduler->total_weight, fl_masking_most_weight(weight));
    scheduler->servers_stale = true;
}

void fl_masking_advance(fl_scheduler *scheduler) {
    fl_masking *masking = scheduler->masking;
    if (!masking || masking->step == FL__STEP__STEP_NONE || masking->step > FL__STEP__STEP_DEAL)
        return;
    size_t answered = 0;
    for (const fl_respondent *one = masking->respondents; one < masking->respondents + masking->count; one++)
        answered += fl_masking_involves(scheduler, one) && has_answered(masking, one);
    if (answered < scheduler->needed) {
        masking->enough_at = FL_NEVER;
        return;
    }
    if (answered < fl_seats_open(scheduler) && !fl_masking_is_overdue(scheduler))
        return;
    for (size_t place = 0; place < masking->count; place++) {
        const fl_respondent *one = &masking->respondents[place];
        if (!fl_masking_involves(scheduler, one))
            continue;
        if (!has_answered(masking, one))
            fl_seat_drop(scheduler, seat_of(scheduler, one), FL_DROP_STALLED, "it sent no %s for %g s",
                         masking->step == FL__STEP__STEP_KEYS ? "keys" : "shares",
                         scheduler->recipe->federation.peer_timeout);
        else if (masking->step == FL__STEP__STEP_DEAL)
            fl_places_add(&masking->sum.dealers, place);
    }
    if (masking->step == FL__STEP__STEP_KEYS)
        close_circle(scheduler);
    fl_masking_ask(scheduler, masking->step + 1);
}
