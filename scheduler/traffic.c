/* A round's bytes are those that the servers counted between the end of the round before and its own. Each
 * server gives them in numbered statements, so that a lost or repeated message changes no count. */
#include "scheduler/state.h"

static void ask_server(fl_scheduler *scheduler, fl_server_view *server) {
    server->owes_another = server->statement != 0;
    if (server->statement == 0)
        server->statement = fl_scheduler_new_id(scheduler);
    scheduler->servers_stale = true;
}

/* Where cohorts are secret, nobody counts. */
void fl_traffic_ask(fl_scheduler *scheduler) {
    for (uint32_t id = 0; !fl_secrecy_holds(scheduler) && id < scheduler->slicing.servers; id++)
        ask_server(scheduler, &scheduler->servers[id]);
}

bool fl_traffic_settle(fl_scheduler *scheduler) {
    if (scheduler->metered.round != scheduler->round ||
        scheduler->metered.generation != scheduler->generation) {
        scheduler->metered = (fl_durable_round){scheduler->round, scheduler->generation};
        fl_traffic_ask(scheduler);
    }
    for (uint32_t id = 0; id < scheduler->slicing.servers; id++)
        if (scheduler->servers[id].statement != 0)
            return false;
    return true;
}

static void book(fl_scheduler *scheduler, fl_meter_entry entry) {
    if (entry.trainer >= scheduler->member_count)
        return;
    fl_account *account = fl_ledger_change(scheduler, (uint32_t)entry.trainer);
    account->bytes_up += entry.up;
    account->bytes_down += entry.down;
    scheduler->bytes_up += entry.up;
    scheduler->bytes_down += entry.down;
}

void fl_traffic_take_report(fl_scheduler *scheduler, fl_server_view *server, const Fl__ServerReport *report) {
    if (server->statement == 0 || (report->keeps_meter && report->statement != server->statement))
        return;
    for (size_t i = 0; i < report->n_traffic; i += FL_ENTRY_WORDS)
        book(scheduler, (fl_meter_entry){report->traffic[i], report->traffic[i + 1], report->traffic[i + 2]});
    server->statement = 0;
    if (report->more_traffic || server->owes_another)
        ask_server(scheduler, server);
}
