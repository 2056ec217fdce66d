#include "net/endpoint.h"

#include "base/text.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

fl_endpoint fl_endpoint_tcp(const fl_address *address) {
    fl_endpoint endpoint;
    fl_format(endpoint.text, sizeof endpoint.text, "tcp://%s", fl_address_format(address).text);
    return endpoint;
}

static fl_status look_up(const fl_address *address, struct sockaddr_storage *found, socklen_t *size,
                         fl_error *error) {
    char port[8];
    fl_format(port, sizeof port, "%d", address->port);
    struct addrinfo *answers = NULL;
    const char *host = strcmp(address->host, "*") == 0 ? "0.0.0.0" : address->host;
    int result = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &answers);
    if (result != 0 || !answers)
        return FL_REJECT(error, "cannot find the host %s: %s", host, gai_strerror(result));
    const struct addrinfo *best = answers;
    for (const struct addrinfo *answer = answers; answer && best->ai_family != AF_INET;
         answer = answer->ai_next)
        if (answer->ai_family == AF_INET)
            best = answer;
    memcpy(found, best->ai_addr, best->ai_addrlen);
    *size = best->ai_addrlen;
    freeaddrinfo(answers);
    return FL_OK;
}

static fl_status describe(const struct sockaddr_storage *found, socklen_t size, fl_address *address,
                          fl_error *error) {
    char service[8];
    int64_t port = 0;
    if (getnameinfo((const struct sockaddr *)found, size, address->host, sizeof address->host, service,
                    sizeof service, NI_NUMERICHOST | NI_NUMERICSERV) != 0 ||
        !fl_parse_integer(service, &port))
        return FL_FAIL(error, "cannot read back a socket's address");
    address->port = (int)port;
    return FL_OK;
}

fl_status fl_address_resolve(const fl_address *address, fl_address *numeric, fl_error *error) {
    struct sockaddr_storage found;
    socklen_t size = 0;
    FL_TRY(look_up(address, &found, &size, error));
    return describe(&found, size, numeric, error);
}

fl_status fl_address_unavailable(const fl_address *address, int cause, fl_error *error) {
    fl_address_text text = fl_address_format(address);
    if (cause == EADDRINUSE)
        return FL_REJECT(error,
                         "the port of %s is in use; stop what is using it, or choose another with --ep "
                         "or the recipe's network keys",
                         text.text);
    if (cause == EADDRNOTAVAIL || cause == ENODEV)
        return FL_REJECT(error, "%s is not an address of this host; choose one with --ep", text.text);
    return FL_REJECT(error, "cannot listen on %s: %s", text.text, strerror(cause));
}

fl_status fl_address_reserve(fl_address *address, int *descriptor, fl_error *error) {
    struct sockaddr_storage found;
    socklen_t size = 0;
    FL_TRY(look_up(address, &found, &size, error));
    *descriptor = socket(found.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    fl_status status = FL_OK;
    if (*descriptor < 0 || setsockopt(*descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(*descriptor, (struct sockaddr *)&found, size) != 0 ||
        getsockname(*descriptor, (struct sockaddr *)&found, &size) != 0)
        status = fl_address_unavailable(address, errno, error);
    if (status == FL_OK)
        status = describe(&found, size, address, error);
    if (status != FL_OK && *descriptor >= 0) {
        close(*descriptor);
        *descriptor = -1;
    }
    return status;
}

bool fl_endpoint_local(fl_endpoint *endpoint, const uint8_t *key, int port, bool serving) {
    /* Not TMPDIR: both ends must agree, and a socket's path has only about a hundred bytes. */
    char folder[40];
    fl_format(folder, sizeof folder, "/tmp/flurry-%u", (unsigned)geteuid());
    if (serving)
        mkdir(folder, 0700);
    struct stat about;
    if (lstat(folder, &about) != 0 || !S_ISDIR(about.st_mode) || about.st_uid != geteuid() ||
        (about.st_mode & 077) != 0)
        return false;
    char name[17];
    fl_hex_encode(name, key, sizeof name / 2);
    fl_format(endpoint->text, sizeof endpoint->text, "ipc://%s/%s-%d", folder, name, port);
    return true;
}

const char *fl_endpoint_path(const fl_endpoint *endpoint) {
    return endpoint->text + strlen("ipc://");
}
