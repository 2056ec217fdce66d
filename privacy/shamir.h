/* Shamir's secret sharing, modulo the prime of NIST's P-256. Numbers are little-endian, and the share at
 * place i is the polynomial's value at i + 1. Each function returns false if OpenSSL fails. */
#ifndef FL_PRIVACY_SHAMIR_H
#define FL_PRIVACY_SHAMIR_H

#include "privacy/masks.h"
#include "privacy/primitives.h"

/* Makes `count` shares, of which any `threshold` give the secret and fewer give nothing. The secret is below
 * 2^255. The coefficients come from the stream of `source`, so the same source gives the same shares. */
bool fl_shamir_split(fl_bits *shares, size_t count, size_t threshold, const fl_bits *secret,
                     const fl_mask *source);

/* Recovers `count` secrets from `holders` rows of as many shares. Row h is that of place `places[h]`; no two
 * places are the same. */
bool fl_shamir_combine(fl_bits *secrets, size_t count, const fl_bits *const *rows, const size_t *places,
                       size_t holders);

#endif
