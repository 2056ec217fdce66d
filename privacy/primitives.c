#include "privacy/primitives.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>
#include <string.h>

/* The thread may be a host program's, whose own calls must not find our errors. */
static bool settle(bool good) {
    if (!good)
        ERR_clear_error();
    return good;
}

bool fl_bits_equal(const fl_bits *a, const fl_bits *b) {
    return CRYPTO_memcmp(a, b, sizeof *a) == 0;
}

bool fl_bits_draw(fl_bits *secret) {
    return settle(RAND_priv_bytes(secret->bytes, sizeof secret->bytes) == 1);
}

bool fl_hash(fl_bits *digest, const void *bytes, size_t size) {
    return settle(EVP_Digest(bytes, size, digest->bytes, NULL, EVP_sha256(), NULL) == 1);
}

bool fl_derive(void *out, size_t size, const fl_bits *secret, const fl_bits *salt, const char *purpose) {
    const OSSL_PARAM settings[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, (char *)"SHA256", 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)secret, sizeof *secret),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_SALT, (void *)salt, sizeof *salt),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, (void *)purpose, strlen(purpose)),
        OSSL_PARAM_construct_end()};
    EVP_KDF *hkdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
    EVP_KDF_CTX *context = hkdf ? EVP_KDF_CTX_new(hkdf) : NULL;
    bool good = context && EVP_KDF_derive(context, out, size, settings) == 1;
    EVP_KDF_CTX_free(context);
    EVP_KDF_free(hkdf);
    return settle(good);
}

fl_agreement *fl_agreement_new(const fl_bits *secret) {
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, secret->bytes, sizeof *secret);
    EVP_PKEY_CTX *context = key ? EVP_PKEY_CTX_new(key, NULL) : NULL;
    EVP_PKEY_free(key);
    if (settle(context && EVP_PKEY_derive_init(context) == 1))
        return (fl_agreement *)context;
    EVP_PKEY_CTX_free(context);
    return NULL;
}

void fl_agreement_free(fl_agreement *ours) {
    EVP_PKEY_CTX_free((EVP_PKEY_CTX *)ours);
}

bool fl_agreement_public(fl_bits *public, const fl_bits *secret) {
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, secret->bytes, sizeof *secret);
    size_t size = sizeof *public;
    bool good = key && EVP_PKEY_get_raw_public_key(key, public->bytes, &size) == 1;
    EVP_PKEY_free(key);
    return settle(good);
}

bool fl_agree(fl_bits *shared, fl_agreement *ours, const fl_bits *theirs) {
    EVP_PKEY_CTX *context = (EVP_PKEY_CTX *)ours;
    EVP_PKEY *peer = EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, theirs->bytes, sizeof *theirs);
    size_t size = sizeof *shared;
    bool good = context && peer && EVP_PKEY_derive_set_peer_ex(context, peer, 0) == 1 &&
                EVP_PKEY_derive(context, shared->bytes, &size) == 1;
    EVP_PKEY_free(peer);
    return settle(good);
}

bool fl_sign(fl_signature *signature, const uint8_t *secret, const fl_bits *statement) {
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, secret, FL_KEY_BYTES);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    size_t size = sizeof *signature;
    bool good = key && context && EVP_DigestSignInit(context, NULL, NULL, NULL, key) == 1 &&
                EVP_DigestSign(context, signature->bytes, &size, statement->bytes, sizeof *statement) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    return settle(good);
}

bool fl_verify(const fl_signature *signature, const uint8_t *public, const fl_bits *statement) {
    EVP_PKEY *key = EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, public, FL_KEY_BYTES);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool good = key && context && EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) == 1 &&
                EVP_DigestVerify(context, signature->bytes, sizeof *signature, statement->bytes,
                                 sizeof *statement) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    return settle(good);
}

static const uint8_t nonce[12];

bool fl_encrypt(uint8_t *sealed, const void *plain, int size, const fl_bits *key) {
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int written = 0;
    bool good = cipher && EVP_EncryptInit_ex2(cipher, EVP_aes_256_gcm(), key->bytes, nonce, NULL) == 1 &&
                EVP_EncryptUpdate(cipher, sealed, &written, plain, size) == 1 &&
                EVP_EncryptFinal_ex(cipher, sealed + written, &written) == 1 &&
                EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, FL_TAG_BYTES, sealed + size) == 1;
    EVP_CIPHER_CTX_free(cipher);
    return settle(good);
}

bool fl_decrypt(void *plain, const uint8_t *sealed, int size, const fl_bits *key) {
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int written = 0;
    bool good =
        cipher && EVP_DecryptInit_ex2(cipher, EVP_aes_256_gcm(), key->bytes, nonce, NULL) == 1 &&
        EVP_DecryptUpdate(cipher, plain, &written, sealed, size) == 1 &&
        EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, FL_TAG_BYTES, (void *)(sealed + size)) == 1 &&
        EVP_DecryptFinal_ex(cipher, (uint8_t *)plain + written, &written) == 1;
    EVP_CIPHER_CTX_free(cipher);
    return settle(good);
}
