/* The scheduler's side of secure aggregation, shared by masking.c (keys and shares, beside the training),
 * unmasking.c (from the list of survivors on) and seal.c (what the journal keeps). */
#ifndef FL_SCHEDULER_MASKING_H
#define FL_SCHEDULER_MASKING_H

#include "privacy/opening.h"
#include "scheduler/state.h"

/* What one trainer has answered in this session. */
typedef struct {
    uint32_t trainer;
    Fl__Step step; /* by its last report */
    bool out;      /* likewise: it cannot go on */
    bool has_advert, has_signature;
    fl_advert advert;
    fl_envelope *dealing; /* one for each place */
    fl_bits binding;
    fl_signature signature;
    fl_bits *shares; /* one for each place */
} fl_respondent;

typedef enum { FL_UNSEALED, FL_STORING_SUMS, FL_STORING_SEAL, FL_SEALED } fl_sealing;

struct fl_masking {
    fl_keyring keyring;
    Fl__Step step;              /* that is being asked for; none outside a session */
    double enough_at, short_at; /* since when enough have answered it, or too few can; or FL_NEVER */
    int sessions;               /* of this round */
    bool resumed;               /* from the seal, so there are no dealings to hand out */
    fl_respondent respondents[FL_MAX_MASKED_COHORT]; /* by id; once the circle is closed, by place too */
    size_t count;
    fl_circle circle;
    fl_masked_sum sum;
    fl_opening opening;
    fl_sealing sealing;
    fl_text seal;
    uint8_t scratch[FL_MAX_MASKED_COHORT * sizeof(fl_envelope)]; /* for the order being built */
};

/* masking.c */
void fl_masking_ask(fl_scheduler *scheduler, Fl__Step step);
/* Whether the trainer has a part in what is being asked. */
bool fl_masking_involves(const fl_scheduler *scheduler, const fl_respondent *respondent);
/* Whether those who have not answered have had their time, now that enough have. */
bool fl_masking_is_overdue(fl_scheduler *scheduler);

/* seal.c. The seal is all that it takes to finish a round whose masked sums the servers have stored. */
void fl_seal_format(fl_scheduler *scheduler);
/* Reads `seal`, if it is of the round after the last durable one. */
fl_status fl_seal_load(fl_scheduler *scheduler, fl_error *error);
/* Puts back the round's weights, line and record. */
fl_status fl_seal_restore_round(fl_scheduler *scheduler, fl_error *error);

#endif
