/* What secure aggregation takes from OpenSSL, besides its masks. Each returns false if OpenSSL fails or
 * rejects the input. */
#ifndef FL_PRIVACY_PRIMITIVES_H
#define FL_PRIVACY_PRIMITIVES_H

#include "base/peer.h"

enum { FL_SIGNATURE_BYTES = 64, FL_TAG_BYTES = 16 };

/* A key, a digest, a secret or a share of one. */
typedef struct {
    uint8_t bytes[FL_KEY_BYTES];
} fl_bits;

typedef struct {
    uint8_t bytes[FL_SIGNATURE_BYTES];
} fl_signature;

bool fl_bits_equal(const fl_bits *a, const fl_bits *b);
bool fl_bits_draw(fl_bits *secret);

/* SHA-256. */
bool fl_hash(fl_bits *digest, const void *bytes, size_t size);

/* HKDF-SHA256, with the text `purpose` as its info. */
bool fl_derive(void *out, size_t size, const fl_bits *secret, const fl_bits *salt, const char *purpose);

/* One X25519 secret key. */
typedef struct fl_agreement fl_agreement;

fl_agreement *fl_agreement_new(const fl_bits *secret);
void fl_agreement_free(fl_agreement *ours);
bool fl_agreement_public(fl_bits *public, const fl_bits *secret);

/* False too if `theirs` has a small order, and so would fix the result. */
bool fl_agree(fl_bits *shared, fl_agreement *ours, const fl_bits *theirs);

/* Ed25519, with keys of FL_KEY_BYTES. */
bool fl_sign(fl_signature *signature, const uint8_t *secret, const fl_bits *statement);
bool fl_verify(const fl_signature *signature, const uint8_t *public, const fl_bits *statement);

/* AES-256-GCM with a nonce of zero, so a key must never meet two texts. `sealed` has FL_TAG_BYTES more than
 * `size`. */
bool fl_encrypt(uint8_t *sealed, const void *plain, int size, const fl_bits *key);
bool fl_decrypt(void *plain, const uint8_t *sealed, int size, const fl_bits *key);

#define FL_CRYPTO_FAILURE(error) FL_FAIL(error, "OpenSSL failed in secure aggregation")

#endif
