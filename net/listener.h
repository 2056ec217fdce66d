/* Where the scheduler or a server is dialled. Only keys on the roster get in, and a peer is who its key says.
 */
#ifndef FL_NET_LISTENER_H
#define FL_NET_LISTENER_H

#include "net/socket.h"

typedef struct fl_listener fl_listener;

/* The packet is only borrowed. */
typedef void (*fl_packet_handler)(void *context, fl_peer from, const fl_packet *packet);

typedef struct {
    fl_address address;
    fl_packet_handler on_packet;
    /* Hears what each message, of whatever kind, takes on the link. */
    void (*on_traffic)(void *context, fl_peer peer, size_t received, size_t sent);
    void *context;
} fl_listener_settings;

fl_status fl_listener_new(const fl_net *net, const fl_listener_settings *settings, fl_listener **listener,
                          fl_error *error);
void fl_listener_free(fl_listener *listener);

int fl_listener_port(const fl_listener *listener);

/* Sends on the connection that the peer last used. The packet is lost if there is none, or it is full. */
void fl_listener_send(fl_listener *listener, fl_peer to, const fl_packet *packet);

#endif
