/* Vectors with no named source are PyCryptodome's, which does not use OpenSSL, or Python's integers'. */
#include "base/random.h"
#include "base/text.h"
#include "privacy/shamir.h"
#include "tests/support/check.h"

#include <string.h>

enum { MOST = 256 };

static const fl_mask counting = {.key = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}};

static fl_bits bits(const char *hex) {
    fl_bits value;
    assert_true(fl_hex_decode(value.bytes, sizeof value, hex));
    return value;
}

static void assert_hex(const void *bytes, const char *expected) {
    char hex[2 * sizeof(fl_signature) + 1];
    fl_hex_encode(hex, bytes, strlen(expected) / 2);
    assert_string_equal(hex, expected);
}

TEST(key_agreement_gives_the_values_of_rfc_7748_and_refuses_a_small_order) {
    fl_bits secret = bits("77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a");
    fl_bits theirs = bits("de9edb7d7b7dc1b4d35b61c2ece435373f8343c85b78674dadfc7e146f882b4f");
    fl_bits found;
    assert_true(fl_agreement_public(&found, &secret));
    assert_hex(&found, "8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a");
    fl_agreement *ours = fl_agreement_new(&secret);
    assert_false(fl_agree(&found, ours, &(fl_bits){{0}}));
    assert_false(fl_agree(&found, ours, &(fl_bits){{1}}));
    assert_true(fl_agree(&found, ours, &theirs));
    assert_hex(&found, "4a5d9d5ba4ce2de1728e3bf480350f25e07e21c947d19e3376f09b3c1e161742");
    fl_agreement_free(ours);
}

TEST(a_signature_is_ed25519_and_fits_only_its_statement) {
    fl_bits secret = bits("9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60");
    fl_bits public = bits("d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a");
    fl_bits statement;
    assert_true(fl_hash(&statement, "abc", 3));
    assert_hex(&statement, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    fl_signature signature;
    assert_true(fl_sign(&signature, secret.bytes, &statement));
    assert_hex(&signature, "096f5569d807ee8ac7b1913da70cf0aab335c258f4b94c8f210dd141e9743927"
                           "c8d1a6b378872a72c9446c1f75e6dc7b2def98bd0c214be6706d48791f57680a");
    assert_true(fl_verify(&signature, public.bytes, &statement));
    statement.bytes[31] ^= 1;
    assert_false(fl_verify(&signature, public.bytes, &statement));
}

TEST(derivation_is_hkdf_with_sha_256) {
    fl_bits secret;
    memset(&secret, 11, sizeof secret);
    fl_bits salt = bits("000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f");
    uint8_t derived[42];
    assert_true(fl_derive(derived, sizeof derived, &secret, &salt, "pair mask"));
    assert_hex(derived,
               "9fe48b2b6767d887d98c09b5d9355b900824b48b087aed452a356b451e03db54f3981c06336c5f5f5c7f");
}

TEST(encryption_is_aes_256_gcm_and_catches_every_flipped_bit) {
    const fl_bits key = {{0}};
    const uint8_t zeros[16] = {0};
    uint8_t sealed[sizeof zeros + FL_TAG_BYTES];
    uint8_t plain[sizeof zeros];
    assert_true(fl_encrypt(sealed, zeros, sizeof zeros, &key));
    assert_hex(sealed, "cea7403d4d606b6e074ec5d3baf39d18d0d1c8a799996bf0265b98b5d48ab919");
    for (size_t bit = 0; bit < 8 * sizeof sealed; bit++) {
        sealed[bit / 8] ^= 1U << bit % 8;
        assert_false(fl_decrypt(plain, sealed, sizeof plain, &key));
        sealed[bit / 8] ^= 1U << bit % 8;
    }
    assert_true(fl_decrypt(plain, sealed, sizeof plain, &key));
    assert_memory_equal(plain, zeros, sizeof zeros);
}

TEST(a_mask_is_aes_ctr_also_past_a_32_bit_counter) {
    uint64_t words[3] = {0, 0, 1};
    assert_ok(fl_masks_apply(&counting, 1, words, 0, 3, &test_error));
    assert_memory_equal(words, ((uint64_t[]){0x825b8f87373ba1c6, 0x79d8c8a162814f6f, 0x1eb4c09595134674}),
                        sizeof words);
    uint64_t far[2] = {0};
    assert_ok(fl_masks_apply(&counting, 1, far, 2 * (((int64_t)1 << 32) + 5), 2, &test_error));
    assert_memory_equal(far, ((uint64_t[]){0x1b8858d79a2f1659, 0xbb36d637e3e64651}), sizeof far);
}

TEST(a_mask_added_whole_comes_off_in_any_slices) {
    enum { WORDS = 100001 };
    static uint64_t words[WORDS];
    fl_mask opposite = counting;
    opposite.subtract = true;
    fl_random random = fl_random_stream(1, "slices", 0, 0);
    assert_ok(fl_masks_apply(&counting, 1, words, 0, WORDS, &test_error));
    for (size_t i = 0; i < WORDS; i++)
        assert_true(words[i] != 0);
    for (size_t at = 0, count = 0; at < WORDS; at += count) {
        count = 2 + 2 * fl_random_below(&random, 20000);
        assert_ok(
            fl_masks_apply(&opposite, 1, words + at, (int64_t)at, FL_MIN(count, WORDS - at), &test_error));
    }
    for (size_t i = 0; i < WORDS; i++)
        assert_true(words[i] == 0);
}

TEST(shares_are_the_values_of_the_polynomial) {
    fl_bits secret;
    memset(&secret, 0x5A, sizeof secret);
    fl_bits shares[MOST];
    assert_true(fl_shamir_split(shares, MOST, 3, &secret, &counting));
    assert_hex(&shares[0], "15f926fe8b65a44214974e39db99e39faff8678e83a5d95a00dc172ea0da0b91");
    assert_hex(&shares[1], "14cb9f2e6f11b44ce19ad727a55c7be997ae6da8a92688ece625e49a6d7a3194");
    assert_hex(&shares[255], "e45981ea8df9ed91941bbde7f1d7fc1d2568b67717f808dd1f4298f4728f8ee1");
}

TEST(any_threshold_of_shares_gives_the_secret_and_one_fewer_does_not) {
    fl_random random = fl_random_stream(1, "shamir", 0, 0);
    for (size_t trial = 0; trial < 100; trial++) {
        size_t count = trial < 3 ? MOST : 2 + fl_random_below(&random, 30);
        size_t threshold = trial == 0 ? count : 2 + fl_random_below(&random, count - 1);
        fl_bits secret;
        for (size_t i = 0; i < sizeof secret; i++)
            secret.bytes[i] = trial == 1 ? 0 : trial == 2 ? 0xFF : (uint8_t)fl_random_next(&random);
        secret.bytes[31] &= 0x7F;
        fl_bits shares[MOST];
        assert_true(fl_shamir_split(shares, count, threshold, &secret, &(fl_mask){.key = {(uint8_t)trial}}));
        uint32_t order[MOST];
        for (uint32_t i = 0; i < count; i++)
            order[i] = i;
        fl_random_shuffle(&random, order, count);
        const fl_bits *rows[MOST];
        size_t places[MOST];
        for (size_t i = 0; i < count; i++) {
            places[i] = order[i];
            rows[i] = &shares[order[i]];
        }
        const size_t holders[] = {threshold - 1, threshold, count};
        for (size_t i = 0; i < FL_COUNT(holders); i++) {
            fl_bits found;
            assert_true(fl_shamir_combine(&found, 1, rows, places, holders[i]));
            assert_int_equal(fl_bits_equal(&found, &secret), holders[i] >= threshold);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(key_agreement_gives_the_values_of_rfc_7748_and_refuses_a_small_order),
        cmocka_unit_test(a_signature_is_ed25519_and_fits_only_its_statement),
        cmocka_unit_test(derivation_is_hkdf_with_sha_256),
        cmocka_unit_test(encryption_is_aes_256_gcm_and_catches_every_flipped_bit),
        cmocka_unit_test(a_mask_is_aes_ctr_also_past_a_32_bit_counter),
        cmocka_unit_test(a_mask_added_whole_comes_off_in_any_slices),
        cmocka_unit_test(shares_are_the_values_of_the_polynomial),
        cmocka_unit_test(any_threshold_of_shares_gives_the_secret_and_one_fewer_does_not)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
