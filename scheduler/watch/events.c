#include "scheduler/watch/events.h"

#include "proto/events.pb-c.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BATCH_BYTES = 64 << 10 };

/* CRC-32C, masked as TFRecord has it. zlib's has another polynomial. */
static uint32_t checksum(const void *bytes, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= ((const uint8_t *)bytes)[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78U : 0);
    }
    crc = ~crc;
    return htole32((crc >> 15 | crc << 17) + 0xA282EAD8U);
}

static void add_checked(fl_text *text, const void *bytes, size_t size) {
    fl_text_add(text, bytes, size);
    fl_text_add(text, &(uint32_t){checksum(bytes, size)}, sizeof(uint32_t));
}

static void add_record(fl_text *text, const Tb__Event *event) {
    size_t size = tb__event__get_packed_size(event);
    uint8_t *packed = malloc(size);
    text->failed |= !packed;
    if (packed) {
        add_checked(text, &(uint64_t){htole64(size)}, sizeof(uint64_t));
        add_checked(text, packed, tb__event__pack(event, packed));
    }
    free(packed);
}

static fl_status cannot_write(const fl_events *events, fl_error *error) {
    return FL_FAIL(error, "cannot write %s: %s", events->path.text, strerror(errno));
}

/* How much of what is pending the file already has. */
static size_t count_matching(const fl_events *events) {
    size_t size = (size_t)FL_MIN(events->held - events->size, (int64_t)events->pending.size);
    char *held = size > 0 ? malloc(size) : NULL;
    fl_error ignored; /* then it is all written again */
    size_t same = 0;
    if (held && fl_file_read_at(events->descriptor, "", events->size, held, size, &ignored) == FL_OK)
        while (same < size && held[same] == events->pending.data[same])
            same++;
    free(held);
    return same;
}

static fl_status write_pending(fl_events *events, fl_error *error) {
    const fl_text *pending = &events->pending;
    if (pending->failed)
        return FL_NO_MEMORY(error);
    for (size_t done = count_matching(events); done < pending->size;) {
        ssize_t put = pwrite(events->descriptor, pending->data + done, pending->size - done,
                             events->size + (int64_t)done);
        if (put < 0 && errno != EINTR)
            return cannot_write(events, error);
        done += put > 0 ? (size_t)put : 0;
    }
    events->size += (int64_t)pending->size;
    events->held = FL_MAX(events->held, events->size);
    events->pending.size = 0;
    return FL_OK;
}

fl_status fl_events_start(fl_events *events, const char *folder, double begun_at, fl_error *error) {
    fl_events_close(events);
    FL_TRY(fl_folder_make(folder, error));
    FL_TRY(fl_path_join(&events->path, folder, "events.out.tfevents.0.flurry", error));
    events->descriptor = open(events->path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    events->size = 0;
    if (events->descriptor < 0 || (events->held = lseek(events->descriptor, 0, SEEK_END)) < 0)
        return cannot_write(events, error);
    Tb__Event event = TB__EVENT__INIT;
    event.wall_time = begun_at;
    event.what_case = TB__EVENT__WHAT_FILE_VERSION;
    event.file_version = "brain.Event:2";
    add_record(&events->pending, &event);
    return FL_OK;
}

fl_status fl_events_add(fl_events *events, const fl_round_readings *round, fl_error *error) {
    enum { MOST = FL_COUNT(round->readings) };
    char tags[MOST][FL_METRIC_NAME_BYTES + 16];
    Tb__Value values[MOST];
    Tb__Value *listed[MOST];
    for (size_t i = 0; i < round->count; i++) {
        const fl_reading *reading = &round->readings[i];
        fl_format(tags[i], sizeof tags[i], "%s/%s", fl_group_names[reading->group], reading->name);
        listed[i] = &values[i];
        tb__value__init(listed[i]);
        values[i].tag = tags[i];
        values[i].kind_case = TB__VALUE__KIND_SIMPLE_VALUE;
        values[i].simple_value = (float)reading->value;
    }
    Tb__Summary summary = TB__SUMMARY__INIT;
    summary.value = listed;
    summary.n_value = round->count;
    Tb__Event event = TB__EVENT__INIT;
    event.wall_time = round->ended_at;
    event.step = round->round;
    event.what_case = TB__EVENT__WHAT_SUMMARY;
    event.summary = &summary;
    add_record(&events->pending, &event);
    return events->pending.size < BATCH_BYTES ? FL_OK : write_pending(events, error);
}

fl_status fl_events_flush(fl_events *events, fl_error *error) {
    FL_TRY(write_pending(events, error));
    if (events->held > events->size && ftruncate(events->descriptor, events->size) != 0)
        return cannot_write(events, error);
    events->held = events->size;
    return FL_OK;
}

void fl_events_close(fl_events *events) {
    if (events->descriptor >= 0)
        close(events->descriptor);
    events->descriptor = -1;
    fl_text_free(&events->pending);
}
