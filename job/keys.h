/* A role's long-term keys: X25519 for its CURVE links, and Ed25519 for signatures. */
#ifndef FL_JOB_KEYS_H
#define FL_JOB_KEYS_H

#include "base/json.h"
#include "base/peer.h"

#define FL_SECRET_KEY_FILE "secret.key"

typedef struct {
    uint8_t curve[FL_KEY_BYTES], signing[FL_KEY_BYTES];
} fl_key_halves;

typedef struct {
    fl_key_halves secret, public;
} fl_key_pair;

fl_status fl_key_pair_generate(fl_key_pair *pair, fl_error *error);

/* The secret file has mode 0600. */
fl_status fl_key_pair_write(const fl_key_pair *pair, const char *path, fl_error *error);
fl_status fl_key_pair_read(fl_key_pair *pair, const char *path, fl_error *error);

fl_status fl_public_key_write(const fl_key_halves *key, const char *path, fl_error *error);
fl_status fl_public_key_read(fl_key_halves *key, const char *path, fl_error *error);

/* {"curve": hex, "signing": hex} */
json_t *fl_key_halves_to_json(const fl_key_halves *key);
bool fl_key_halves_from_json(fl_key_halves *key, const json_t *value);

#endif
