/* An outgoing link to the scheduler or a server, over CURVE. It reconnects by itself, and moves to a server's
 * Unix socket when that server is on this host. */
#ifndef FL_NET_DIALER_H
#define FL_NET_DIALER_H

#include "net/descriptors.h"
#include "net/listener.h"

typedef struct fl_dialer fl_dialer;

typedef enum {
    FL_LINK_UP,
    FL_LINK_DENIED, /* the peer refused our key */
    FL_LINK_CUT     /* something answered, and closed the connection during the handshake */
} fl_link_change;

typedef struct {
    fl_peer peer;
    fl_address address; /* with port 0, nothing is dialled until fl_dialer_dial names one */
    const uint8_t *key; /* the peer's */
    fl_packet_handler on_packet;
    void (*on_change)(void *context, fl_peer peer, fl_link_change change);
    void *context;
} fl_dialer_settings;

fl_status fl_dialer_new(const fl_net *net, const fl_dialer_settings *settings, fl_dialer **dialer,
                        fl_error *error);
void fl_dialer_free(fl_dialer *dialer);

/* Starts a fresh connection. A `port` that is not 0 applies only if the address had none, and only if it is
 * new. */
fl_status fl_dialer_dial(fl_dialer *dialer, int port, fl_error *error);

const fl_address *fl_dialer_address(const fl_dialer *dialer);

/* Whether a socket with this far end is one of the dialer's. */
bool fl_dialer_reaches(const fl_dialer *dialer, const fl_socket_end *remote);

/* The packet is lost if the link is down or full. */
void fl_dialer_send(fl_dialer *dialer, const fl_packet *packet);

#endif
