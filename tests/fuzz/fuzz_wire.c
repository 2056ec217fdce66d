/* One message from a trainer, delivered to the real scheduler and server at some moment of a running job.
 * The first byte chooses the moment, and the second the size of a frame. */
#include "tests/cluster/world.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static const scenario plan = {.servers = 1,
                              .trainers = 3,
                              .per_round = 3,
                              .rounds = 2,
                              .samples = {5, 6, 7},
                              .nan_trainer = -1,
                              .typed = true,
                              .delay = 0.001,
                              .step_seconds = 0.01,
                              .disk_seconds = 0.001};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static world cluster;
    fl_bytes *header = size > 2 ? fl_bytes_copy(data + 2, size - 2) : NULL;
    Fl__Message *message = NULL;
    fl_error error;
    if (header && fl_wire_decode(header, &message, &error) == FL_OK) {
        world_start(&cluster, &plan, false);
        world_advance(&cluster, 2 + data[0] / 2000.0); /* joining takes one heartbeat */
        size_t values = (size_t)data[1] * FL_BLOCK_VALUES / 128;
        for (fl_role_kind kind = FL_SCHEDULER; kind <= FL_SERVER; kind++) {
            fl_packet packet = {fl_bytes_retain(header), values ? fl_bytes_new(values * sizeof(float)) : NULL,
                                0, values * sizeof(float)};
            if (packet.frame)
                memset(packet.frame->data, data[0], packet.size);
            world_inject(&cluster, FL_PEER(FL_TRAINER, 0), FL_PEER(kind, 0), packet);
        }
        world_advance(&cluster, 4);
        const char *violation = cluster.violation.message;
        fuzz_require(!fl_starts_with(violation, "scheduler") && !fl_starts_with(violation, "server"));
        world_free(&cluster);
    }
    fl_wire_free(message);
    fl_bytes_release(header);
    return 0;
}
