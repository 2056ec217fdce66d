/* Counts the bytes between one server and each trainer. The driver counts, since only it knows what was sent
 * and over which kind of link; the server hands the counts to the scheduler, a statement at a time. */
#ifndef FL_NET_METER_H
#define FL_NET_METER_H

#include "net/wire.h"

typedef struct {
    uint64_t trainer, up, down;
} fl_meter_entry;

enum { FL_STATEMENT_ENTRIES = 256, FL_ENTRY_WORDS = sizeof(fl_meter_entry) / sizeof(uint64_t) };

/* Empty when zeroed. */
typedef struct {
    fl_meter_entry *entries; /* ascending by trainer: what is in no statement yet */
    size_t count, capacity;
    uint64_t asked; /* the number of the statement that is wanted, or 0 */
    bool more;      /* the statement had no room for all */
    size_t word_count;
    uint64_t words[FL_STATEMENT_ENTRIES * FL_ENTRY_WORDS];
} fl_meter;

/* What one part of a message takes on a ZeroMQ link, with CURVE or without. */
size_t fl_part_wire_size(size_t size, bool ciphered);
size_t fl_packet_wire_size(const fl_packet *packet, bool ciphered);

/* False if out of memory. */
bool fl_meter_add(fl_meter *meter, fl_meter_entry entry);

/* Takes an order's `statement`. A new number moves entries into a new statement, and then it returns true. */
bool fl_meter_ask(fl_meter *meter, uint64_t number);

/* The report borrows the statement. */
void fl_meter_fill_report(fl_meter *meter, Fl__ServerReport *report);

void fl_meter_free(fl_meter *meter);

#endif
