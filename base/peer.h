/* Who takes part in a job, and how they are found and recognised. */
#ifndef FL_BASE_PEER_H
#define FL_BASE_PEER_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { FL_MAX_SERVERS = 256, FL_MAX_TRAINERS = 10000000, FL_KEY_BYTES = 32, FL_JOB_ID_BYTES = 16 };

typedef enum { FL_SCHEDULER, FL_SERVER, FL_TRAINER } fl_role_kind;

typedef struct {
    fl_role_kind kind;
    uint32_t id;
} fl_peer;

#define FL_PEER(kind, id) ((fl_peer){kind, (uint32_t)(id)})

/* "scheduler", "server0" or "trainer3": the name in logs, and of the role's folders. */
typedef struct {
    char text[24];
} fl_peer_name;

fl_peer_name fl_peer_format(fl_peer peer);
bool fl_peer_parse(const char *name, fl_peer *peer);
bool fl_peer_equal(fl_peer a, fl_peer b);

/* The public keys that a role trusts: for CURVE, and for signatures. */
typedef struct {
    fl_peer peer;
    uint8_t key[FL_KEY_BYTES];
    bool revoked;
    uint8_t signing[FL_KEY_BYTES];
} fl_roster_entry;

typedef struct {
    fl_roster_entry *entries;
    size_t count;
} fl_roster;

/* NULL if the peer is not listed. */
const fl_roster_entry *fl_roster_find(const fl_roster *roster, fl_peer peer);

/* What a role needs to open authenticated links. */
typedef struct {
    fl_peer self;
    const uint8_t *job;
    const uint8_t *secret_key, *public_key;
    const fl_roster *roster;
    bool local_sockets; /* may skip the cipher on its own host */
    double patience;    /* seconds of failed handshakes after which it believes that it is refused */
} fl_credentials;

typedef struct {
    char host[256]; /* a name, or an address without brackets */
    int port;
} fl_address;

/* Reads HOST:PORT or [IPV6]:PORT, with or without "tcp://". */
fl_status fl_address_parse(const char *text, fl_address *address, fl_error *error);

typedef struct {
    char text[272];
} fl_address_text;

fl_address_text fl_address_format(const fl_address *address);

/* Some services can be turned off. Their address is then zeroed. */
bool fl_address_is_off(const fl_address *address);
bool fl_address_is_loopback(const fl_address *address);

#endif
