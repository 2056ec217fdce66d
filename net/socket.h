/* A ZeroMQ socket on a libuv loop. */
#ifndef FL_NET_SOCKET_H
#define FL_NET_SOCKET_H

#include "net/wire.h"

#include <uv.h>
#include <zmq.h>

typedef struct {
    uv_loop_t *loop;
    void *zmq;
    fl_credentials credentials;
} fl_net;

enum {
    FL_CIPHER_OVERHEAD = 64, /* CURVE adds less than this to a frame */
    FL_LINGER_MS = 300       /* how long a role's last words may hold up its exit */
};

typedef struct fl_socket fl_socket;

/* Gets the first parts of one message, and the number of all. It may close any socket. */
enum { FL_SOCKET_PARTS = 8 };
typedef void (*fl_socket_handler)(void *context, fl_socket *socket, zmq_msg_t *parts, size_t count);

fl_status fl_socket_new(const fl_net *net, int type, fl_socket_handler handler, void *context,
                        fl_socket **socket, fl_error *error);

/* Messages not yet sent get `linger` milliseconds. Sets `*socket`, which may be NULL, to NULL. */
void fl_socket_close(fl_socket **socket, int linger);

/* A failure is remembered, and fails the bind or connect: no socket may open with its security half set. */
void fl_socket_set(fl_socket *socket, int option, int value);
void fl_socket_set_bytes(fl_socket *socket, int option, const void *value, size_t size);

/* Both leave errno set on failure. */
bool fl_socket_bind(fl_socket *socket, const char *endpoint);
bool fl_socket_connect(fl_socket *socket, const char *endpoint);

/* The TCP port that it is bound to. */
int fl_socket_port(fl_socket *socket);

/* Calls `watcher` with each of these ZMQ_EVENT_*, and the event's value. Call it before bind or connect. */
typedef void (*fl_socket_watcher)(void *context, int event, int value);
fl_status fl_socket_watch(fl_socket *socket, int events, fl_socket_watcher watcher, fl_error *error);

/* Never waits: false if the socket could not take it. */
bool fl_socket_send_part(fl_socket *socket, const void *bytes, size_t size, bool more);

/* Sends the header and, without copying it, the frame. The packet is only borrowed. */
bool fl_socket_send_packet(fl_socket *socket, const fl_packet *packet);

/* Takes over one or two received parts. False for any other number, or if out of memory. */
bool fl_packet_from_parts(fl_packet *packet, zmq_msg_t *parts, size_t count);

/* A ticket message is the links' own, and never reaches a machine. `secret` has FL_TICKET_BYTES, or is NULL
 * to ask for one. fl_ticket_read says whether the packet is such a message, and `*size` how much of `secret`
 * it filled. */
enum { FL_TICKET_BYTES = 32 };
fl_packet fl_ticket_packet(const fl_net *net, const uint8_t *secret);
bool fl_ticket_read(const fl_packet *packet, uint8_t *secret, size_t *size);

#endif
