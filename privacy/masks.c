#include "privacy/masks.h"

#include "job/fixed_point.h"

#include <openssl/evp.h>

/* A span of words stays in the second-level cache while every mask passes over it, and a piece of one mask in
 * the first. */
enum { SPAN_WORDS = 32768, PIECE_WORDS = 1024 };

static bool apply_to_span(EVP_CIPHER_CTX *cipher, const fl_mask *mask, uint64_t *words, uint64_t first,
                          size_t count) {
    static const uint8_t zeros[PIECE_WORDS * sizeof(uint64_t)];
    uint8_t counter[16] = {0};
    for (size_t i = 0; i < sizeof first; i++)
        counter[sizeof counter - 1 - i] = (uint8_t)(first / 2 >> 8 * i);
    if (EVP_EncryptInit_ex2(cipher, NULL, mask->key, counter, NULL) != 1)
        return false;
    _Alignas(64) uint64_t stream[PIECE_WORDS];
    for (size_t at = 0; at < count; at += PIECE_WORDS) {
        size_t piece = FL_MIN((size_t)PIECE_WORDS, count - at);
        int written = 0;
        if (EVP_EncryptUpdate(cipher, (uint8_t *)stream, &written, zeros, (int)(piece * sizeof *stream)) != 1)
            return false;
        fl_fixed_add_words(words + at, stream, piece, mask->subtract);
    }
    return true;
}

fl_status fl_masks_apply(const fl_mask *masks, size_t mask_count, uint64_t *words, int64_t first,
                         size_t count, fl_error *error) {
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    bool good = cipher && EVP_EncryptInit_ex2(cipher, EVP_aes_128_ctr(), NULL, NULL, NULL) == 1;
    for (size_t at = 0; good && at < count; at += SPAN_WORDS)
        for (size_t i = 0; good && i < mask_count; i++)
            good = apply_to_span(cipher, &masks[i], words + at, (uint64_t)first + at,
                                 FL_MIN((size_t)SPAN_WORDS, count - at));
    EVP_CIPHER_CTX_free(cipher);
    return good ? FL_OK : FL_FAIL(error, "OpenSSL offers no AES-CTR");
}
