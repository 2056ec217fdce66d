#include "net/wire.h"

#include "base/text.h"
#include "net/meter.h"

#include <stdlib.h>

/* protobuf-c can make 50 bytes of one, so each message gets a budget. */
enum { DECODE_BUDGET = 4 * FL_MAX_MESSAGE_BYTES };

void fl_packet_release(fl_packet *packet) {
    fl_bytes_drop(&packet->header);
    fl_bytes_drop(&packet->frame);
}

fl_bytes *fl_wire_encode(Fl__Message *message, const uint8_t *job) {
    message->protocol = FL_PROTOCOL;
    message->job = (ProtobufCBinaryData){FL_JOB_ID_BYTES, (uint8_t *)job};
    fl_bytes *header = fl_bytes_new(fl__message__get_packed_size(message));
    if (header)
        fl__message__pack(message, header->data);
    return header;
}

static void *allocate(void *budget, size_t size) {
    size_t *left = budget;
    if (size > *left)
        return NULL;
    *left -= size;
    return malloc(size);
}

static void release(void *budget, void *memory) {
    (void)budget;
    free(memory);
}

static bool is_seconds(double value) {
    return value >= 0.01 && value <= 1e9;
}

static bool check_terms(Fl__Terms *terms) {
    if (!terms)
        return false;
    fl_make_printable(terms->failure);
    return is_seconds(terms->peer_timeout) && is_seconds(terms->give_up_after) && terms->rounds <= INT32_MAX;
}

static bool check_trainer_order(Fl__TrainerOrder *order) {
    fl_make_printable(order->dropped);
    if (order->masking && (unsigned)order->masking->step > FL__STEP__STEP_RELEASE)
        return false;
    return check_terms(order->terms) && (unsigned)order->task <= FL__TASK__TASK_FINISH &&
           order->n_server_ports <= FL_MAX_SERVERS &&
           (order->model_round | order->turns | order->state_round | order->oldest_round) <= INT32_MAX;
}

static bool check_masking_report(Fl__MaskingReport *report) {
    fl_make_printable(report->reason);
    return (unsigned)report->step <= FL__STEP__STEP_RELEASE &&
           (unsigned)report->objection <= FL__OBJECTION__OBJECTION_UNFIT;
}

static bool check_trainer_report(Fl__TrainerReport *report) {
    if (report->masking && !check_masking_report(report->masking))
        return false;
    fl_make_printable(report->device);
    fl_make_printable(report->warning);
    fl_make_printable(report->failure);
    for (size_t i = 0; i < report->n_metrics; i++)
        fl_make_printable(report->metrics[i]->name);
    for (size_t i = 0; i < report->n_validation; i++)
        fl_make_printable(report->validation[i]->name);
    return report->n_metrics <= FL_MAX_METRICS && report->n_validation <= FL_MAX_METRICS;
}

static bool check_server_order(Fl__ServerOrder *order) {
    for (size_t i = 0; i < order->n_credits; i++)
        if (order->credits[i]->id == 0 || order->credits[i]->weight > order->total_weight)
            return false;
    return check_terms(order->terms) && order->restore && order->restore->round <= INT32_MAX &&
           order->n_credits <= FL_MAX_CREDITS && order->counted_weight <= order->total_weight;
}

static bool check_server_report(Fl__ServerReport *report) {
    fl_make_printable(report->restore_failure);
    fl_make_printable(report->failure);
    for (size_t i = 0; i < report->n_credits; i++) {
        fl_make_printable(report->credits[i]->reason);
        if ((unsigned)report->credits[i]->stage > FL__STAGE__STAGE_UNFIT)
            return false;
    }
    return report->n_credits <= FL_MAX_CREDITS && report->port <= UINT16_MAX &&
           report->n_traffic % FL_ENTRY_WORDS == 0;
}

static bool check(Fl__Message *message) {
    if (message->body_case == FL__MESSAGE__BODY_REFUSAL) {
        fl_make_printable(message->refusal->reason);
        return true;
    }
    if (message->protocol != FL_PROTOCOL)
        return true;
    if (message->round > INT32_MAX)
        return false;
    switch (message->body_case) {
    case FL__MESSAGE__BODY_TRAINER_ORDER:
        return check_trainer_order(message->trainer_order);
    case FL__MESSAGE__BODY_TRAINER_REPORT:
        return check_trainer_report(message->trainer_report);
    case FL__MESSAGE__BODY_SERVER_ORDER:
        return check_server_order(message->server_order);
    case FL__MESSAGE__BODY_SERVER_REPORT:
        return check_server_report(message->server_report);
    default:
        return message->body_case != FL__MESSAGE__BODY__NOT_SET;
    }
}

fl_status fl_wire_decode(const fl_bytes *header, Fl__Message **message, fl_error *error) {
    if (header->size > FL_MAX_MESSAGE_BYTES)
        return FL_REJECT(error, "it is larger than the limit of %d bytes", FL_MAX_MESSAGE_BYTES);
    size_t budget = DECODE_BUDGET;
    ProtobufCAllocator allocator = {allocate, release, &budget};
    *message = fl__message__unpack(&allocator, header->size, header->data);
    if (*message && check(*message))
        return FL_OK;
    fl_wire_free(*message);
    *message = NULL;
    return FL_REJECT(error, "it is malformed");
}

void fl_wire_free(Fl__Message *message) {
    if (message)
        fl__message__free_unpacked(message, &(ProtobufCAllocator){allocate, release, NULL});
}
