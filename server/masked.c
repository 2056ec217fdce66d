/* A server's part in secure aggregation. It adds updates that it cannot read or check, stores the sum before
 * any share is asked for, and takes the masks off just before it applies it. */
#include "server/state.h"

#include "job/fixed_point.h"
#include "privacy/opening.h"

#include <inttypes.h>
#include <string.h>

bool fl_server_is_masked(const fl_server *server) {
    return server->settings.job->recipe.privacy.secure_aggregation;
}

void fl_server_take_masking(fl_server *server, const Fl__ServerOrder *given) {
    fl_server_order *order = &server->order;
    if (given->masked_sum) {
        order->masked_sum =
            (fl_checkpoint_id){order->run, given->masked_sum->generation, given->masked_sum->round, true};
        order->store_sum = given->store_sum;
        order->keep[order->keep_count++] = order->masked_sum;
    }
    fl_bytes_drop(&server->opening);
    if (given->opening.len == 0 || given->opening.len > sizeof(fl_opening))
        return;
    server->opening = fl_bytes_new(sizeof(fl_opening));
    if (!server->opening) {
        fl_end(&server->machine, FL_FAILED, "out of memory");
        return;
    }
    memset(server->opening->data, 0, sizeof(fl_opening));
    memcpy(server->opening->data, given->opening.data, given->opening.len);
}

void fl_server_add_masked(fl_server *server) {
    for (uint32_t chunk = 0; chunk < server->upload_chunks; chunk++) {
        fl_range range = fl_slice_chunk(&server->uploads, server->settings.id, chunk);
        for (size_t i = 0; i < server->addend_count; i++)
            fl_fixed_add_words(server->sum + (range.begin - server->slice.begin),
                               server->addends[i].staged[chunk]->data, (size_t)range.size, false);
    }
}

/* A stored sum is cut like a checkpoint, in units of a float, so it too outlives a change of servers. */
static fl_range stored_range(const fl_server *server) {
    return (fl_range){2 * server->slice.begin, 2 * server->slice.size};
}

bool fl_server_owes_sum(const fl_server *server) {
    const fl_server_order *order = &server->order;
    return order->store_sum && order->masked_sum.generation == server->sum_attempt &&
           server->stored_sum != server->sum_attempt;
}

fl_status fl_server_store_sum(fl_task *task, fl_error *error) {
    fl_server *server = (fl_server *)task->machine;
    const fl_server_order *order = &server->sum_order;
    fl_store *store = server->settings.stores[0];
    fl_checkpoint_prune(store, order->run, order->keep, order->keep_count);
    return fl_checkpoint_write(store, order->masked_sum, stored_range(server), (const float *)server->sum,
                               error);
}

fl_status fl_server_load_sum(fl_server *server, fl_error *error) {
    const fl_server_order *order = &server->sum_order;
    if (order->masked_sum.round == 0 || order->store_sum)
        return FL_OK;
    server->sum_attempt = order->masked_sum.generation;
    return fl_checkpoint_read(server->settings.stores, server->settings.store_count, order->masked_sum,
                              stored_range(server), (float *)server->sum, error);
}

fl_status fl_server_unmask(fl_server *server, fl_error *error) {
    if (!server->sum_opening || server->sum_attempt != server->sum_order.attempt || server->addend_count > 0)
        return FL_FAIL(error, "it is told to apply round %" PRId64 " without its masked sum or its secrets",
                       server->sum_order.round);
    return fl_opening_unmask(server->sum_opening->data, server->sum, server->slice, error);
}
