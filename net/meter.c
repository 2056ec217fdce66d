#include "net/meter.h"

#include <stdlib.h>
#include <string.h>

/* ZMTP (RFC 23) puts a flag and a length of 1 or 8 bytes before a part. CURVE (RFC 26) first wraps the part
 * in a command name of 8 bytes, a nonce of 8, a tag of 16 and a flag. */
size_t fl_part_wire_size(size_t size, bool ciphered) {
    size_t body = size + (ciphered ? 8 + 8 + 16 + 1 : 0);
    return 1 + (body <= UINT8_MAX ? 1 : 8) + body;
}

size_t fl_packet_wire_size(const fl_packet *packet, bool ciphered) {
    return fl_part_wire_size(packet->header->size, ciphered) +
           (packet->frame ? fl_part_wire_size(packet->size, ciphered) : 0);
}

/* Where the trainer's entry is, or belongs. */
static size_t find_place(const fl_meter *meter, uint64_t trainer) {
    size_t low = 0;
    for (size_t high = meter->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (meter->entries[middle].trainer < trainer)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool fl_meter_add(fl_meter *meter, fl_meter_entry entry) {
    size_t place = find_place(meter, entry.trainer);
    if (place < meter->count && meter->entries[place].trainer == entry.trainer) {
        meter->entries[place].up += entry.up;
        meter->entries[place].down += entry.down;
        return true;
    }
    if (meter->count == meter->capacity) {
        size_t capacity = 2 * meter->capacity + 16;
        fl_meter_entry *entries = realloc(meter->entries, capacity * sizeof *entries);
        if (!entries)
            return false;
        meter->entries = entries;
        meter->capacity = capacity;
    }
    memmove(meter->entries + place + 1, meter->entries + place, (meter->count++ - place) * sizeof entry);
    meter->entries[place] = entry;
    return true;
}

bool fl_meter_ask(fl_meter *meter, uint64_t number) {
    bool fresh = number != 0 && number != meter->asked;
    meter->asked = number;
    if (!fresh)
        return false;
    size_t taken = FL_MIN(meter->count, FL_STATEMENT_ENTRIES);
    meter->count -= taken;
    meter->more = meter->count > 0;
    meter->word_count = taken * FL_ENTRY_WORDS;
    if (taken > 0)
        memcpy(meter->words, meter->entries + meter->count, taken * sizeof *meter->entries);
    return true;
}

void fl_meter_fill_report(fl_meter *meter, Fl__ServerReport *report) {
    report->keeps_meter = true;
    if (meter->asked == 0)
        return;
    report->statement = meter->asked;
    report->traffic = meter->words;
    report->n_traffic = meter->word_count;
    report->more_traffic = meter->more;
}

void fl_meter_free(fl_meter *meter) {
    free(meter->entries);
    *meter = (fl_meter){0};
}
