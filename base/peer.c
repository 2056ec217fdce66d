#include "base/peer.h"

#include "base/text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>
#include <strings.h>

static const char *const kind_names[] = {"scheduler", "server", "trainer"};

fl_peer_name fl_peer_format(fl_peer peer) {
    fl_peer_name name;
    fl_format(name.text, sizeof name.text, "%s", kind_names[peer.kind]);
    if (peer.kind != FL_SCHEDULER)
        fl_append(name.text, sizeof name.text, "%u", peer.id);
    return name;
}

bool fl_peer_parse(const char *name, fl_peer *peer) {
    for (fl_role_kind kind = FL_SCHEDULER; kind <= FL_TRAINER; kind++) {
        if (!fl_starts_with(name, kind_names[kind]))
            continue;
        int64_t id = 0;
        if (kind != FL_SCHEDULER && !fl_parse_integer(name + strlen(kind_names[kind]), &id))
            return false;
        *peer = FL_PEER(kind, id);
        return strcmp(fl_peer_format(*peer).text, name) == 0;
    }
    return false;
}

bool fl_peer_equal(fl_peer a, fl_peer b) {
    return a.kind == b.kind && a.id == b.id;
}

const fl_roster_entry *fl_roster_find(const fl_roster *roster, fl_peer peer) {
    for (size_t i = 0; i < roster->count; i++)
        if (fl_peer_equal(roster->entries[i].peer, peer))
            return &roster->entries[i];
    return NULL;
}

fl_status fl_address_parse(const char *text, fl_address *address, fl_error *error) {
    const char *host = text + (fl_starts_with(text, "tcp://") ? strlen("tcp://") : 0);
    const char *colon = strrchr(host, ':');
    int64_t port = -1;
    if (!colon || !fl_parse_integer(colon + 1, &port) || port < 0 || port > UINT16_MAX)
        return FL_REJECT(error, "'%s' is not HOST:PORT with a port from 0 to 65535", text);
    size_t length = (size_t)(colon - host);
    bool bracketed = length > 2 && host[0] == '[' && colon[-1] == ']';
    host += bracketed;
    length -= bracketed ? 2 : 0;
    bool valid = length > 0 && length < sizeof address->host;
    for (size_t i = 0; valid && i < length; i++)
        valid = isalnum((unsigned char)host[i]) || strchr(bracketed ? ":.%" : "-._*", host[i]);
    if (!valid)
        return FL_REJECT(error, "'%s' has no valid host before the port; write IPv6 as [::1]:9091", text);
    fl_format(address->host, sizeof address->host, "%.*s", (int)length, host);
    address->port = (int)port;
    return FL_OK;
}

fl_address_text fl_address_format(const fl_address *address) {
    fl_address_text out;
    fl_format(out.text, sizeof out.text, strchr(address->host, ':') ? "[%s]:%d" : "%s:%d", address->host,
              address->port);
    return out;
}

bool fl_address_is_off(const fl_address *address) {
    return address->host[0] == '\0';
}

bool fl_address_is_loopback(const fl_address *address) {
    unsigned char bytes[4];
    if (inet_pton(AF_INET, address->host, bytes) == 1)
        return bytes[0] == 127;
    return strcasecmp(address->host, "localhost") == 0 || strcmp(address->host, "::1") == 0;
}
