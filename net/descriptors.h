/* Finds this process's sockets by their addresses, since ZeroMQ and libmicrohttpd keep their descriptors to
 * themselves. Nothing here allocates or locks, so the child of a fork may call it. */
#ifndef FL_NET_DESCRIPTORS_H
#define FL_NET_DESCRIPTORS_H

#include "base/peer.h"

#include <sys/socket.h>

/* Its size is 0 if there is no such end. */
typedef struct {
    struct sockaddr_storage address;
    socklen_t size;
} fl_socket_end;

typedef struct {
    fl_socket_end local, remote;
} fl_socket_ends;

/* Of a stream socket. Any other descriptor has none. */
fl_socket_ends fl_socket_ends_of(int descriptor);

/* 0 unless it is an IP address. */
int fl_socket_end_port(const fl_socket_end *end);

/* `numeric` may be a wildcard, as a listener's is. */
bool fl_socket_end_is(const fl_socket_end *end, const fl_address *numeric);
bool fl_socket_end_is_path(const fl_socket_end *end, const char *path);
bool fl_socket_ends_match(const fl_socket_end *a, const fl_socket_end *b);

/* Closes every stream socket that `is_wanted` picks. */
void fl_sockets_close(bool (*is_wanted)(const void *context, const fl_socket_ends *ends),
                      const void *context);

#endif
