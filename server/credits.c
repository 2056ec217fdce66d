/* Downloads and uploads, each under a credit. An upload is decoded, checked and staged here, and touches
 * nothing else.
 */
#include "server/state.h"

#include "net/encodings/encoding.h"
#include "net/transfer.h"

#include <inttypes.h>
#include <stdlib.h>

void fl_server_release_staged(const fl_server *server, fl_bytes ***staged) {
    for (uint32_t i = 0; *staged && i < server->upload_chunks; i++)
        fl_bytes_release((*staged)[i]);
    free(*staged);
    *staged = NULL;
}

void fl_server_drop_credit(const fl_server *server, fl_server_credit *credit) {
    fl_server_release_staged(server, &credit->staged);
    free(credit->seen);
    *credit = (fl_server_credit){0};
}

static void open_credit(fl_server *server, fl_server_credit *credit, const Fl__Credit *granted) {
    *credit = (fl_server_credit){.id = granted->id, .trainer = granted->trainer, .upload = granted->upload};
    credit->seen = calloc(server->upload_chunks + 1, sizeof *credit->seen);
    credit->staged = credit->upload ? calloc(server->upload_chunks + 1, sizeof(fl_bytes *)) : NULL;
    if (!credit->seen || (credit->upload && !credit->staged))
        fl_end(&server->machine, FL_FAILED, "out of memory");
    if (credit->upload && server->upload_chunks == 0)
        credit->stage = FL__STAGE__STAGE_STAGED;
    server->changed = true;
}

void fl_server_update_credits(fl_server *server, const Fl__ServerOrder *order) {
    server->changed |= fl_meter_ask(&server->machine.meter, order->statement);
    const Fl__Credit *granted[FL_MAX_CREDITS] = {0};
    for (size_t i = 0; i < order->n_credits; i++)
        granted[order->credits[i]->id % FL_MAX_CREDITS] = order->credits[i];
    for (size_t place = 0; place < FL_MAX_CREDITS; place++) {
        fl_server_credit *credit = &server->credits[place];
        if (credit->id != 0 && (!granted[place] || granted[place]->id != credit->id))
            fl_server_drop_credit(server, credit);
        if (granted[place] && credit->id == 0)
            open_credit(server, credit, granted[place]);
        if (granted[place])
            credit->weight = granted[place]->weight;
    }
}

static fl_server_credit *find_credit(fl_server *server, fl_peer peer, uint64_t id, bool upload) {
    fl_server_credit *credit = &server->credits[id % FL_MAX_CREDITS];
    bool held = id != 0 && credit->id == id && peer.kind == FL_TRAINER && credit->trainer == peer.id;
    return held && credit->upload == upload ? credit : NULL;
}

static bool names_our_model(const fl_server *server, const Fl__Message *message, const Fl__Chunk *chunk) {
    if (message->body_case == FL__MESSAGE__BODY_PUSH &&
        fl_recipe_follows(&server->settings.job->recipe, "fedbuff"))
        return chunk->generation == server->generation; /* the scheduler knows how stale it is */
    return fl_server_is_current(server) && chunk->generation == server->generation &&
           (int64_t)message->round == server->round;
}

static void serve_pull(fl_server *server, const fl_event *event) {
    const Fl__Chunk *chunk = event->message->pull;
    fl_server_credit *credit = find_credit(server, event->peer, chunk->credit, false);
    if ((!credit && event->peer.kind != FL_SCHEDULER) || !names_our_model(server, event->message, chunk) ||
        chunk->index >= server->chunks) {
        if (!server->machine.usage.is_secret)
            fl_complain(&server->machine, "refused a download by %s: it is stale or was not granted",
                        fl_peer_format(event->peer).text);
        return;
    }
    if (credit && !credit->seen[chunk->index]) {
        credit->seen[chunk->index] = true;
        credit->moved++;
    }
    fl_range values = fl_slice_chunk(&server->slicing, server->settings.id, chunk->index);
    values.begin -= server->slice.begin;
    fl_send_chunk(&server->machine, event->peer, FL__MESSAGE__BODY_WEIGHTS, server->round, chunk,
                  server->weights, values);
}

static const char *tensor_at(const fl_server *server, int64_t index) {
    return fl_parts_tensor_at(&server->settings.job->parts, index)->name;
}

/* Where a chunk lies; one past the slice's last is empty, at the slice's end. */
static fl_range locate(const fl_server *server, uint32_t index) {
    if (index < server->upload_chunks)
        return fl_slice_chunk(&server->uploads, server->settings.id, index);
    return (fl_range){server->slice.begin + server->slice.size, 0};
}

static Fl__Stage decode_frame(const fl_server *server, const fl_encoding *encoding, const fl_packet *packet,
                              fl_range range, float *delta, char *reason) {
    size_t place = 0;
    const char *flaw = fl_frame_decode(encoding, (const char *)packet->frame->data + packet->offset,
                                       packet->size, delta, (size_t)range.size,
                                       fl_range_before(range, server->settings.job->parts.controls), &place);
    if (!flaw)
        return FL__STAGE__STAGE_OPEN;
    fl_format(reason, FL_REASON_BYTES, "update is not valid %s at %s: %s", encoding->name,
              tensor_at(server, range.begin + (int64_t)place), flaw);
    return FL__STAGE__STAGE_REFUSED;
}

static Fl__Stage check_values(const fl_server *server, fl_range range, const float *delta, char *reason) {
    size_t unfit = fl_fixed_find_unfit(delta, (size_t)range.size);
    if (unfit == (size_t)range.size)
        return FL__STAGE__STAGE_OPEN;
    fl_format(reason, FL_REASON_BYTES, "update holds %s in %s", fl_fixed_name_unfit(delta[unfit]),
              tensor_at(server, range.begin + (int64_t)unfit));
    return FL__STAGE__STAGE_UNFIT;
}

/* Puts the chunk's values among the staged ones. Gives the stage that it leaves the credit in, and if that is
 * a refusal, sets the reason. */
static Fl__Stage take_chunk(fl_server *server, fl_server_credit *credit, const fl_event *event) {
    const fl_recipe *recipe = &server->settings.job->recipe;
    const fl_packet *packet = event->packet;
    uint32_t index = event->message->push->index;
    fl_range range = locate(server, index);
    char *reason = credit->reason;
    if (!names_our_model(server, event->message, event->message->push)) {
        fl_format(reason, FL_REASON_BYTES, "update to %s is stale: it began from the model of round %" PRIu64,
                  tensor_at(server, range.begin), event->message->round);
        return FL__STAGE__STAGE_REFUSED;
    }
    size_t width = fl_recipe_update_width(recipe);
    size_t expected = (size_t)range.size * width;
    const fl_encoding *encoding =
        packet->size < expected ? fl_encoding_find(recipe->strategy.compression) : NULL;
    if (!packet->frame || expected == 0 || (packet->size != expected && !encoding)) {
        fl_format(reason, FL_REASON_BYTES, "update has the wrong shape at %s: %zu bytes where %zu belong",
                  tensor_at(server, range.begin + (int64_t)(FL_MIN(packet->size, expected) / width)),
                  packet->size, expected);
        return FL__STAGE__STAGE_REFUSED;
    }
    fl_bytes *values = credit->staged[index] =
        encoding ? fl_bytes_new(expected) : fl_bytes_view(packet->frame, packet->offset, packet->size);
    if (!values) {
        fl_end(&server->machine, FL_FAILED, "out of memory");
        return FL__STAGE__STAGE_OPEN;
    }
    Fl__Stage stage = encoding ? decode_frame(server, encoding, packet, range, values->data, reason)
                               : FL__STAGE__STAGE_OPEN;
    if (stage != FL__STAGE__STAGE_OPEN || fl_server_is_masked(server))
        return stage;
    return check_values(server, range, values->data, reason);
}

static void stage_chunk(fl_server *server, fl_server_credit *credit, const fl_event *event) {
    uint32_t index = event->message->push->index;
    credit->stage = take_chunk(server, credit, event);
    if (server->machine.ended)
        return;
    if (credit->stage != FL__STAGE__STAGE_OPEN) {
        if (!server->machine.usage.is_secret)
            fl_say(&server->machine, "refused trainer %u: %s", credit->trainer, credit->reason);
        fl_server_release_staged(server, &credit->staged);
        server->changed = true;
        return;
    }
    credit->seen[index] = true;
    const fl_job *job = server->settings.job;
    int64_t measured = server->noise ? job->parts.counters : job->parts.controls;
    if (!fl_server_is_masked(server) && (server->noise || job->recipe.federation.max_update_norm > 0))
        credit->squares +=
            fl_fixed_squares(credit->staged[index]->data, fl_range_before(locate(server, index), measured));
    if (++credit->moved == server->upload_chunks) {
        credit->stage = FL__STAGE__STAGE_STAGED;
        server->changed = true;
    }
}

static void serve_push(fl_server *server, const fl_event *event) {
    const Fl__Chunk *chunk = event->message->push;
    fl_server_credit *credit = find_credit(server, event->peer, chunk->credit, true);
    bool repeated = credit && chunk->index < server->upload_chunks && credit->seen[chunk->index];
    if ((!credit || repeated) && !server->machine.usage.is_secret)
        fl_complain(&server->machine, "refused trainer %u: update to %s is %s", event->peer.id,
                    tensor_at(server, locate(server, chunk->index).begin),
                    repeated ? "repeated" : "stale or unrequested");
    if (credit && !repeated && credit->stage == FL__STAGE__STAGE_OPEN)
        stage_chunk(server, credit, event);
    if (credit && chunk->index < server->upload_chunks && credit->seen[chunk->index])
        fl_send_chunk(&server->machine, event->peer, FL__MESSAGE__BODY_PUSHED, (int64_t)event->message->round,
                      chunk, NULL, (fl_range){0});
}

void fl_server_serve(fl_server *server, const fl_event *event) {
    const Fl__Message *message = event->message;
    if (message->body_case == FL__MESSAGE__BODY_PULL)
        serve_pull(server, event);
    else if (message->body_case == FL__MESSAGE__BODY_PUSH)
        serve_push(server, event);
    else if (message->body_case == FL__MESSAGE__BODY_PROBE)
        fl_send_chunk(&server->machine, event->peer, FL__MESSAGE__BODY_PROBED, (int64_t)message->round,
                      message->probe, NULL, (fl_range){0});
}
