#include "server/state.h"

static const char *describe(const fl_server *server) {
    if (server->uplink.incarnation == 0 || server->uplink.awaited)
        return "connecting";
    if (server->generation != server->order.generation)
        return "restoring";
    return server->sum_task.busy ? "aggregating" : "serving";
}

fl_sight fl_server_look(const fl_machine *machine, double now) {
    (void)now;
    const fl_server *server = (const fl_server *)machine;
    double transfers = 0;
    for (size_t place = 0; place < FL_MAX_CREDITS; place++)
        transfers += server->credits[place].id != 0;
    return (fl_sight){
        .state = describe(server),
        .round = server->order.round,
        .figures = {{"flurry_server_values", "The size of this server's slice of the model.",
                     (double)server->slice.size},
                    {"flurry_server_checkpoint_round", "The last round whose checkpoint this process wrote.",
                     (double)server->checkpointed},
                    {machine->usage.is_secret ? NULL : "flurry_server_transfers",
                     "Downloads and uploads that are open or staged.", transfers}}};
}
