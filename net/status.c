#include "net/status.h"

#include "base/text.h"
#include "net/endpoint.h"

#include <errno.h>
#include <microhttpd.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct fl_status_page {
    struct MHD_Daemon *daemon;
    pthread_mutex_t lock;
    char body[256];
};

static enum MHD_Result
answer(void *context, struct MHD_Connection *connection, const char *url, const char *method,
       const char *version, const char *upload,
       size_t *upload_size, /* NOLINT(readability-non-const-parameter): the library's type */
       void **request) {
    (void)version, (void)upload, (void)upload_size, (void)request;
    fl_status_page *page = context;
    unsigned code = strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0 ? MHD_HTTP_METHOD_NOT_ALLOWED
                    : strcmp(url, "/status") != 0                             ? MHD_HTTP_NOT_FOUND
                                                                              : MHD_HTTP_OK;
    char body[sizeof page->body + 1];
    pthread_mutex_lock(&page->lock);
    fl_format(body, sizeof body, "%s\n",
              code == MHD_HTTP_OK ? page->body : "{\"error\": \"only GET /status is served\"}");
    pthread_mutex_unlock(&page->lock);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(body), body, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "application/json");
    enum MHD_Result result = MHD_queue_response(connection, code, response);
    MHD_destroy_response(response);
    return result;
}

fl_status fl_status_page_new(fl_address *address, fl_status_page **page, fl_error *error) {
    int descriptor = -1;
    FL_TRY(fl_address_reserve(address, &descriptor, error));
    fl_status status = listen(descriptor, 64) == 0 ? FL_OK : fl_address_unavailable(address, errno, error);
    fl_status_page *made = status == FL_OK ? calloc(1, sizeof *made) : NULL;
    if (made) {
        pthread_mutex_init(&made->lock, NULL);
        fl_status_page_set(made, "{}");
        made->daemon = MHD_start_daemon(
            MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, made, MHD_OPTION_LISTEN_SOCKET,
            descriptor, MHD_OPTION_CONNECTION_LIMIT, 32U, MHD_OPTION_CONNECTION_TIMEOUT, 10U, MHD_OPTION_END);
    }
    if (made && made->daemon) {
        *page = made;
        return FL_OK;
    }
    free(made);
    close(descriptor);
    return status != FL_OK ? status : FL_FAIL(error, "cannot serve the status page");
}

void fl_status_page_free(fl_status_page *page) {
    if (!page)
        return;
    MHD_stop_daemon(page->daemon);
    free(page);
}

void fl_status_page_set(fl_status_page *page, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&page->lock);
    fl_vformat(page->body, sizeof page->body, format, arguments);
    pthread_mutex_unlock(&page->lock);
    va_end(arguments);
}
