/* Messages as bytes, and the limits on them. */
#ifndef FL_NET_WIRE_H
#define FL_NET_WIRE_H

#include "base/bytes.h"
#include "base/peer.h"
#include "base/slices.h"
#include "proto/wire.pb-c.h"

enum {
    FL_PROTOCOL = 1,
    FL_MAX_MESSAGE_BYTES = 112 << 10,
    FL_MAX_FRAME_BYTES = FL_CHUNK_VALUES * sizeof(float),
    FL_MAX_CREDITS = 64, /* at once. A credit's place in any table of them is its id modulo this */
    FL_MAX_METRICS = 16,
    FL_REASON_BYTES = 400
};

/* One message on its way, and the frame of tensor bytes that follows it, if any. It owns both references. */
typedef struct {
    fl_bytes *header;
    fl_bytes *frame;
    size_t offset, size; /* the part of `frame` to send */
} fl_packet;

void fl_packet_release(fl_packet *packet);

/* Sets the protocol version and the job. NULL if out of memory. */
fl_bytes *fl_wire_encode(Fl__Message *message, const uint8_t *job);

/* Unpacks within a memory limit. In a message of our own protocol version the body and its required parts are
 * present, numbers are in range, and strings are printable. */
fl_status fl_wire_decode(const fl_bytes *header, Fl__Message **message, fl_error *error);
void fl_wire_free(Fl__Message *message);

#endif
