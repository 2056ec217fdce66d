/* Normal values come from the ziggurat of Marsaglia and Tsang (2000), with separate bits for the layer, the
 * sign and the value. */
#include "privacy/noise.h"

#include <math.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { LAYERS = 256, WORDS = 1024 };

/* Where the tail starts, for layers of equal area. */
#define TAIL 3.6541528853610088

struct fl_noise {
    EVP_CIPHER_CTX *cipher;
    bool failed; /* for good: whatever was drawn since is not to be used */
    size_t used;
    uint64_t words[WORDS];
    double widths[LAYERS + 1], heights[LAYERS + 1]; /* of each layer's lower edge, from the bottom up */
};

static double density(double x) {
    return exp(-x * x / 2);
}

static void build_layers(fl_noise *noise) {
    const double area = TAIL * density(TAIL) + sqrt(M_PI / 2) * erfc(TAIL / M_SQRT2);
    noise->widths[0] = area / density(TAIL);
    noise->widths[1] = TAIL;
    noise->heights[1] = density(TAIL);
    for (int i = 2; i < LAYERS; i++) {
        noise->heights[i] = noise->heights[i - 1] + area / noise->widths[i - 1];
        noise->widths[i] = sqrt(-2 * log(noise->heights[i]));
    }
    noise->heights[LAYERS] = 1;
}

static fl_status check(const fl_noise *noise, fl_error *error) {
    return noise->failed ? FL_FAIL(error, "OpenSSL cannot give secret random numbers") : FL_OK;
}

fl_status fl_noise_new(fl_noise **noise, fl_error *error) {
    fl_noise *self = *noise = calloc(1, sizeof *self);
    if (!self)
        return FL_NO_MEMORY(error);
    uint8_t key[32];
    const uint8_t counter[16] = {0};
    self->cipher = EVP_CIPHER_CTX_new();
    self->failed = !self->cipher || RAND_priv_bytes(key, sizeof key) != 1 ||
                   EVP_EncryptInit_ex(self->cipher, EVP_aes_256_ctr(), NULL, key, counter) != 1;
    explicit_bzero(key, sizeof key);
    self->used = WORDS;
    build_layers(self);
    fl_status status = check(self, error);
    if (status != FL_OK) {
        fl_noise_free(self);
        *noise = NULL;
    }
    return status;
}

void fl_noise_free(fl_noise *noise) {
    if (!noise)
        return;
    EVP_CIPHER_CTX_free(noise->cipher);
    explicit_bzero(noise, sizeof *noise);
    free(noise);
}

static void refill(fl_noise *noise) {
    uint8_t *bytes = memset(noise->words, 0, sizeof noise->words);
    int size = 0;
    noise->failed |= EVP_EncryptUpdate(noise->cipher, bytes, &size, bytes, sizeof noise->words) != 1 ||
                     size != sizeof noise->words;
    noise->used = 0;
}

static inline uint64_t next(fl_noise *noise) {
    if (noise->used == WORDS)
        refill(noise);
    return noise->words[noise->used++];
}

/* In (0, 1]. */
static double uniform(fl_noise *noise) {
    return (double)((next(noise) >> 11) + 1) * 0x1p-53;
}

/* Settles a point that is not plainly under the curve. False if it is above. */
static bool settle(fl_noise *noise, size_t layer, double *x) {
    if (layer > 0) {
        const double *edges = noise->heights + layer;
        return edges[0] + uniform(noise) * (edges[1] - edges[0]) < density(*x);
    }
    double beyond = 0;
    do
        beyond = -log(uniform(noise)) / TAIL;
    while (-2 * log(uniform(noise)) < beyond * beyond && !noise->failed);
    *x = copysign(TAIL + beyond, *x);
    return true;
}

static inline double normal(fl_noise *noise) {
    for (;;) {
        uint64_t bits = next(noise);
        size_t layer = bits % LAYERS;
        double x = (double)((int64_t)(bits >> 10) - ((int64_t)1 << 53)) * 0x1p-53 * noise->widths[layer];
        if (fabs(x) < noise->widths[layer + 1] || settle(noise, layer, &x) || noise->failed)
            return x;
    }
}

fl_status fl_noise_bits(fl_noise *noise, uint64_t *bits, fl_error *error) {
    *bits = next(noise);
    return check(noise, error);
}

fl_status fl_noise_normal(fl_noise *noise, double deviation, double *values, size_t count, fl_error *error) {
    for (size_t i = 0; i < count; i++)
        values[i] = deviation * normal(noise);
    return check(noise, error);
}

fl_status fl_noise_normal_floats(fl_noise *noise, double deviation, float *values, size_t count,
                                 fl_error *error) {
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(deviation * normal(noise));
    return check(noise, error);
}

/* The gaps between those taken are geometric. */
fl_status fl_noise_sample(fl_noise *noise, double rate, uint32_t population, uint32_t *taken, size_t *count,
                          fl_error *error) {
    const double log_miss = log1p(-fmin(rate, 1));
    *count = 0;
    for (uint32_t at = 0; rate > 0 && at < population; at++) {
        double gap = floor(log(uniform(noise)) / log_miss);
        if (gap >= population - at)
            break;
        at += (uint32_t)gap;
        taken[(*count)++] = at;
    }
    return check(noise, error);
}
