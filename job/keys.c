#include "job/keys.h"

#include "base/file.h"
#include "base/yaml.h"

#include <openssl/evp.h>
#include <openssl/rand.h>
#include <string.h>

enum { FORMAT = 1 };

static bool derive_half(int type, const uint8_t *secret, uint8_t *public) {
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(type, NULL, secret, FL_KEY_BYTES);
    size_t size = FL_KEY_BYTES;
    bool derived = key && EVP_PKEY_get_raw_public_key(key, public, &size) == 1;
    EVP_PKEY_free(key);
    return derived;
}

static fl_status derive_public(fl_key_pair *pair, fl_error *error) {
    if (derive_half(EVP_PKEY_X25519, pair->secret.curve, pair->public.curve) &&
        derive_half(EVP_PKEY_ED25519, pair->secret.signing, pair->public.signing))
        return FL_OK;
    return FL_FAIL(error, "OpenSSL offers no X25519 or Ed25519");
}

fl_status fl_key_pair_generate(fl_key_pair *pair, fl_error *error) {
    if (RAND_priv_bytes((unsigned char *)&pair->secret, sizeof pair->secret) != 1)
        return FL_FAIL(error, "OpenSSL has no entropy for a key");
    return derive_public(pair, error);
}

json_t *fl_key_halves_to_json(const fl_key_halves *key) {
    char curve[2 * FL_KEY_BYTES + 1];
    char signing[2 * FL_KEY_BYTES + 1];
    fl_hex_encode(curve, key->curve, FL_KEY_BYTES);
    fl_hex_encode(signing, key->signing, FL_KEY_BYTES);
    return json_pack("{s:s, s:s}", "curve", curve, "signing", signing);
}

bool fl_key_halves_from_json(fl_key_halves *key, const json_t *value) {
    const char *curve = json_string_value(json_object_get(value, "curve"));
    const char *signing = json_string_value(json_object_get(value, "signing"));
    return curve && signing && fl_hex_decode(key->curve, FL_KEY_BYTES, curve) &&
           fl_hex_decode(key->signing, FL_KEY_BYTES, signing);
}

static fl_status write_halves(const fl_key_halves *key, const char *kind, const char *path, mode_t mode,
                              fl_error *error) {
    json_t *value = json_pack("{s:i, s:o}", "format", FORMAT, kind, fl_key_halves_to_json(key));
    fl_text text = {0};
    fl_json_format(&text, value);
    fl_text_add(&text, "\n", 1);
    json_decref(value);
    fl_status status = text.failed
                           ? FL_NO_MEMORY(error)
                           : fl_file_write_spans(path, &(fl_span){text.data, text.size}, 1, mode, error);
    fl_text_free(&text);
    return status;
}

/* The file is JSON, read as YAML so that it survives being saved as UTF-16. */
static fl_status read_halves(fl_key_halves *key, const char *kind, const char *path, fl_error *error) {
    json_t *value = NULL;
    FL_TRY(fl_yaml_read(path, &value, NULL, error));
    json_t *format = json_object_get(value, "format");
    fl_status status = format ? fl_format_check(path, json_integer_value(format), FORMAT, error) : FL_OK;
    if (status == FL_OK && !fl_key_halves_from_json(key, json_object_get(value, kind)))
        status = json_object_get(value, "secret") && strcmp(kind, "public") == 0
                     ? FL_REJECT(error, "%s is a secret key, which should never leave its site; use site.pub",
                                 path)
                     : FL_REJECT(error, "%s is not a %s key from fl_jobgen", path, kind);
    json_decref(value);
    return status;
}

fl_status fl_key_pair_write(const fl_key_pair *pair, const char *path, fl_error *error) {
    return write_halves(&pair->secret, "secret", path, 0600, error);
}

fl_status fl_key_pair_read(fl_key_pair *pair, const char *path, fl_error *error) {
    FL_TRY(read_halves(&pair->secret, "secret", path, error));
    return derive_public(pair, error);
}

fl_status fl_public_key_write(const fl_key_halves *key, const char *path, fl_error *error) {
    return write_halves(key, "public", path, 0666, error);
}

fl_status fl_public_key_read(fl_key_halves *key, const char *path, fl_error *error) {
    return read_halves(key, "public", path, error);
}
