/* A job with secure aggregation, in which one thing is changed. The first byte chooses an order or a report
 * of the protocol, or from 128 on the journal's seal; the next two, a place in it; the rest are flipped in.
 */
#include "tests/cluster/world.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

static const scenario plan = {.servers = 1,
                              .trainers = 2,
                              .per_round = 2,
                              .rounds = 1,
                              .samples = {5, 6},
                              .nan_trainer = -1,
                              .masked = true,
                              .delay = 0.001,
                              .step_seconds = 0.01,
                              .disk_seconds = 0.001};

enum { HEAD_BYTES = 3, SEAL = 128 };

static const uint8_t *input;
static size_t input_size;
static int heard;

static void flip(uint8_t *bytes, size_t size) {
    size_t place = input[1] | (size_t)input[2] << 8;
    for (size_t i = HEAD_BYTES; i < input_size && size > 0; i++)
        bytes[place++ % size] ^= input[i];
}

/* The changed copy arrives first, so the original counts as a repeat. */
static void change_message(node *from, const node *to, const Fl__Message *message) {
    Fl__Message copy = *message;
    fl_packet packet = {.header = fl_wire_encode(&copy, from->home->job.id)};
    if (!packet.header)
        abort();
    flip(packet.header->data, packet.header->size);
    world_inject(from->home, from->peer, to->peer, packet);
}

static void change_seal(world *home) {
    fl_text seal = {0};
    fl_error error;
    fuzz_require(fl_journal_seal(home->journal, &seal, &error) == FL_OK);
    flip((uint8_t *)seal.data, seal.size);
    fuzz_require(fl_journal_put_seal(home->journal, seal.data, &error) == FL_OK);
    fl_text_free(&seal);
    world_add_fault(home, (fault){.kind = CRASH});
}

static void overhear(node *from, const node *to, const Fl__Message *message) {
    const Fl__MaskingOrder *order =
        message->body_case == FL__MESSAGE__BODY_TRAINER_ORDER ? message->trainer_order->masking : NULL;
    bool answers = message->body_case == FL__MESSAGE__BODY_TRAINER_REPORT &&
                   message->trainer_report->masking->answer.len > 0;
    bool sums = message->body_case == FL__MESSAGE__BODY_SERVER_ORDER && message->server_order->masked_sum;
    if (input[0] >= SEAL) {
        if (order && order->step == FL__STEP__STEP_RELEASE && heard++ == 0)
            change_seal(from->home);
    } else if ((order || answers || sums) && heard++ == input[0]) {
        change_message(from, to, message);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static world cluster;
    if (size <= HEAD_BYTES)
        return 0;
    input = data;
    input_size = size;
    heard = 0;
    world_start(&cluster, &plan, false);
    cluster.overhear = overhear;
    world_advance(&cluster, 6);
    world_free(&cluster);
    return 0;
}
