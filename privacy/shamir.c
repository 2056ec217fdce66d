#include "privacy/shamir.h"

#include <openssl/bn.h>
#include <openssl/crypto.h>
#include <stdlib.h>

/* 128 bits more than the prime has, so that a coefficient's residue is as good as uniform. */
enum { COEFFICIENT_WORDS = 6 };

static bool load(BIGNUM *number, const void *bytes, size_t size) {
    return number && BN_lebin2bn(bytes, (int)size, number);
}

static bool store(fl_bits *out, BIGNUM *number, BN_CTX *pool) {
    return BN_nnmod(number, number, BN_get0_nist_prime_256(), pool) == 1 &&
           BN_bn2lebinpad(number, out->bytes, sizeof *out) == sizeof *out;
}

/* Horner's rule over the integers: the points are so small that one reduction at the end costs least. */
static bool evaluate(fl_bits *shares, size_t count, BIGNUM *const *coefficients, size_t threshold,
                     BN_CTX *pool) {
    BIGNUM *value = BN_CTX_get(pool);
    bool good = value != NULL;
    for (size_t place = 0; good && place < count; place++) {
        BN_zero(value);
        for (size_t power = threshold; good && power-- > 0;)
            good = BN_mul_word(value, place + 1) == 1 && BN_add(value, value, coefficients[power]) == 1;
        good = good && store(&shares[place], value, pool);
    }
    return good;
}

bool fl_shamir_split(fl_bits *shares, size_t count, size_t threshold, const fl_bits *secret,
                     const fl_mask *source) {
    size_t size = threshold * COEFFICIENT_WORDS * sizeof(uint64_t);
    uint64_t *stream = OPENSSL_zalloc(size);
    BIGNUM **coefficients = calloc(threshold, sizeof(BIGNUM *));
    BN_CTX *pool = BN_CTX_new(); /* freeing it wipes its numbers */
    fl_error ignored;
    bool good = stream && coefficients && pool &&
                fl_masks_apply(source, 1, stream, 0, threshold * COEFFICIENT_WORDS, &ignored) == FL_OK;
    if (good) {
        BN_CTX_start(pool);
        for (size_t power = 0; good && power < threshold; power++) {
            coefficients[power] = BN_CTX_get(pool);
            good = power == 0 ? load(coefficients[0], secret, sizeof *secret)
                              : load(coefficients[power], stream + power * COEFFICIENT_WORDS,
                                     COEFFICIENT_WORDS * sizeof *stream);
        }
        good = good && evaluate(shares, count, coefficients, threshold, pool);
        BN_CTX_end(pool);
    }
    BN_CTX_free(pool);
    free(coefficients);
    OPENSSL_clear_free(stream, size);
    return good;
}

/* Lagrange's weight of one holder at 0: the product over the others of x / (x - own x). */
static bool weigh(BIGNUM *weight, size_t holder, const size_t *places, size_t holders, BN_CTX *pool) {
    const BIGNUM *prime = BN_get0_nist_prime_256();
    BIGNUM *above = BN_CTX_get(pool);
    BIGNUM *below = BN_CTX_get(pool);
    bool good = weight && below && BN_one(above) == 1 && BN_one(below) == 1;
    bool negative = false;
    size_t own = places[holder];
    for (size_t other = 0; good && other < holders; other++) {
        size_t place = places[other];
        negative ^= place < own;
        good = other == holder || (BN_mul_word(above, place + 1) == 1 &&
                                   BN_mul_word(below, place < own ? own - place : place - own) == 1);
    }
    if (good)
        BN_set_negative(above, negative);
    return good && BN_mod_inverse(weight, below, prime, pool) &&
           BN_mod_mul(weight, weight, above, prime, pool) == 1;
}

static bool interpolate(fl_bits *secrets, size_t count, const fl_bits *const *rows, BIGNUM *const *weights,
                        size_t holders, BN_CTX *pool) {
    BIGNUM *term = BN_CTX_get(pool);
    BIGNUM *sum = BN_CTX_get(pool);
    bool good = sum != NULL;
    for (size_t i = 0; good && i < count; i++) {
        BN_zero(sum);
        for (size_t holder = 0; good && holder < holders; holder++)
            good = load(term, &rows[holder][i], sizeof(fl_bits)) &&
                   BN_mul(term, term, weights[holder], pool) == 1 && BN_add(sum, sum, term) == 1;
        good = good && store(&secrets[i], sum, pool);
    }
    return good;
}

bool fl_shamir_combine(fl_bits *secrets, size_t count, const fl_bits *const *rows, const size_t *places,
                       size_t holders) {
    BIGNUM **weights = calloc(holders + 1, sizeof(BIGNUM *));
    BN_CTX *pool = BN_CTX_new();
    bool good = weights && pool;
    if (good) {
        BN_CTX_start(pool);
        for (size_t holder = 0; good && holder < holders; holder++) {
            weights[holder] = BN_CTX_get(pool);
            good = weigh(weights[holder], holder, places, holders, pool);
        }
        good = good && interpolate(secrets, count, rows, weights, holders, pool);
        BN_CTX_end(pool);
    }
    BN_CTX_free(pool);
    free(weights);
    return good;
}
