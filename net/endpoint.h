/* Addresses as the operating system and ZeroMQ want them. */
#ifndef FL_NET_ENDPOINT_H
#define FL_NET_ENDPOINT_H

#include "base/peer.h"

typedef struct {
    char text[320];
} fl_endpoint;

fl_endpoint fl_endpoint_tcp(const fl_address *address);

/* Replaces a host name with a numeric address, IPv4 if it has one. ZeroMQ binds to no names. */
fl_status fl_address_resolve(const fl_address *address, fl_address *numeric, fl_error *error);

/* Binds a TCP socket without listening, which keeps the port from being handed to anyone else, though a
 * listener may still bind it. Port 0 is replaced by the one chosen. */
fl_status fl_address_reserve(fl_address *address, int *descriptor, fl_error *error);

/* Explains an errno from bind or listen. */
fl_status fl_address_unavailable(const fl_address *address, int cause, fl_error *error);

/* The Unix socket of the server with this key and port, in a folder that only this user can enter. False if
 * there is no such folder; with `serving`, it is made first. The path follows "ipc://". */
bool fl_endpoint_local(fl_endpoint *endpoint, const uint8_t *key, int port, bool serving);
const char *fl_endpoint_path(const fl_endpoint *endpoint);

#endif
