/* The seal is a JSON object: the circle and the masked sum's description, each in hex as it lies in memory,
 * and what the round's record had when its training closed. It holds no secret. */
#include "scheduler/masking.h"

#include <stdlib.h>
#include <string.h>

enum { FORMAT = 1 };

static json_t *to_hex(const void *bytes, size_t size) {
    char *hex = malloc(2 * size + 1);
    if (hex)
        fl_hex_encode(hex, bytes, size);
    json_t *value = hex ? json_string(hex) : NULL;
    free(hex);
    return value;
}

static size_t circle_size(size_t count) {
    return offsetof(fl_circle, adverts) + count * sizeof(fl_advert);
}

void fl_seal_format(fl_scheduler *scheduler) {
    fl_masking *masking = scheduler->masking;
    const fl_round_record *record = scheduler->record;
    json_t *participants = json_array();
    bool built = true;
    for (const fl_participant *one = record->participants;
         one < record->participants + record->participant_count; one++)
        built &= json_array_append_new(participants, json_pack("[I, I, b]", (json_int_t)one->trainer,
                                                               (json_int_t)one->samples, one->counted)) == 0;
    json_t *seal = json_pack("{s:i, s:o, s:o, s:o, s:O, s:I, s:I}", "format", FORMAT, "circle",
                             to_hex(&masking->circle, circle_size(masking->count)), "sum",
                             to_hex(&masking->sum, sizeof masking->sum), "participants", participants, "line",
                             scheduler->line, "bytes_up", (json_int_t)scheduler->bytes_up, "bytes_down",
                             (json_int_t)scheduler->bytes_down);
    fl_text_free(&masking->seal);
    if (seal)
        fl_json_format(&masking->seal, seal);
    if (!built || !seal || masking->seal.failed)
        fl_end(&scheduler->machine, FL_FAILED, "out of memory");
    json_decref(seal);
}

static fl_status corrupt(fl_error *error) {
    return FL_FAIL(error,
                   "the journal's record of a masked round is corrupt, so restore the journal from a copy");
}

static fl_status read_session(fl_scheduler *scheduler, const json_t *seal, fl_error *error) {
    fl_masking *masking = scheduler->masking;
    fl_circle *circle = &masking->circle;
    const char *hex = json_string_value(json_object_get(seal, "circle"));
    const char *sum = json_string_value(json_object_get(seal, "sum"));
    if (!seal)
        return corrupt(error);
    FL_TRY(fl_format_check("the journal's record of a masked round",
                           json_integer_value(json_object_get(seal, "format")), FORMAT, error));
    size_t size = hex ? strlen(hex) / 2 : 0;
    if (!hex || !sum || size > sizeof *circle || !fl_hex_decode((uint8_t *)circle, size, hex) ||
        !fl_hex_decode((uint8_t *)&masking->sum, sizeof masking->sum, sum) ||
        circle->count > FL_MAX_MASKED_COHORT || size != circle_size(circle->count))
        return corrupt(error);
    if (memcmp(circle->session.job, scheduler->machine.job, FL_JOB_ID_BYTES) != 0 ||
        circle->session.round != (uint64_t)fl_durable(scheduler) + 1)
        return FL_OK;
    for (size_t place = 0; place < circle->count; place++)
        if (circle->adverts[place].trainer >= scheduler->member_count)
            return corrupt(error);
    masking->sealing = FL_SEALED;
    return FL_OK;
}

fl_status fl_seal_load(fl_scheduler *scheduler, fl_error *error) {
    const fl_text *text = &scheduler->masking->seal;
    if (text->size == 0)
        return FL_OK;
    json_t *seal = json_loadb(text->data, text->size, 0, NULL);
    fl_status status = read_session(scheduler, seal, error);
    json_decref(seal);
    return status;
}

static fl_status read_participants(fl_scheduler *scheduler, const json_t *list, fl_error *error) {
    fl_round_records_free(scheduler->record);
    fl_round_record *record = scheduler->record =
        calloc(1, sizeof *record + json_array_size(list) * sizeof(fl_participant));
    if (!record)
        return FL_NO_MEMORY(error);
    record->round = scheduler->round;
    scheduler->counted_weight = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_int_t trainer = 0;
        json_int_t samples = 0;
        int counted = 0;
        if (json_unpack(json_array_get(list, i), "[I, I, b]", &trainer, &samples, &counted) != 0 ||
            (uint64_t)trainer >= scheduler->member_count)
            return corrupt(error);
        record->participants[record->participant_count++] =
            (fl_participant){(uint32_t)trainer, (uint32_t)samples, counted, 0};
        if (!counted)
            continue;
        scheduler->counted_weight += fl_recipe_weight(scheduler->recipe, (uint32_t)samples);
        scheduler->members[trainer].turns++;
        scheduler->members[trainer].state_round = (uint32_t)scheduler->round;
    }
    return FL_OK;
}

fl_status fl_seal_restore_round(fl_scheduler *scheduler, fl_error *error) {
    const fl_masking *masking = scheduler->masking;
    json_t *seal = json_loadb(masking->seal.data, masking->seal.size, 0, NULL);
    scheduler->attempt = masking->circle.session.id;
    scheduler->total_weight = masking->circle.total_weight;
    scheduler->bytes_up = (uint64_t)json_integer_value(json_object_get(seal, "bytes_up"));
    scheduler->bytes_down = (uint64_t)json_integer_value(json_object_get(seal, "bytes_down"));
    json_decref(scheduler->line);
    scheduler->line = json_incref(json_object_get(seal, "line"));
    fl_status status = json_is_object(scheduler->line)
                           ? read_participants(scheduler, json_object_get(seal, "participants"), error)
                           : corrupt(error);
    json_decref(seal);
    return status;
}
