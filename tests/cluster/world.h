/* The real state machines on a simulated network, clock and disks. Everything follows from the scenario's
 * seed. */
#ifndef FL_TESTS_CLUSTER_WORLD_H
#define FL_TESTS_CLUSTER_WORLD_H

#include "base/random.h"
#include "job/keys.h"
#include "scheduler/scheduler.h"
#include "tests/cluster/memory_store.h"
#include "tests/cluster/model.h"

enum {
    MAX_SERVERS = 3,
    MAX_TRAINERS = 6,
    MAX_NODES = 1 + MAX_SERVERS + MAX_TRAINERS,
    MAX_FAULTS = 8,
    EVERY_NODE = -1
};

typedef enum { CRASH, FREEZE, ISOLATE, CUT_FROM_SERVERS, CORRUPT_AND_CRASH } fault_kind;

typedef struct {
    fault_kind kind;
    int node; /* the scheduler is 0; then come the servers, and then the trainers */
    double at, lasts;
} fault;

typedef struct {
    uint64_t seed;
    int servers, trainers, per_round, rounds;
    uint32_t samples[MAX_TRAINERS];
    int nan_trainer;         /* sends NaN in even rounds; or -1 */
    bool typed;              /* the model has statistics, counters, and frozen and private tensors */
    bool pooled;             /* the job pools the scaling of one column */
    bool one_credit;         /* the servers have room for one transfer at a time */
    bool gentle;             /* every fault is shorter than peer_timeout, so none may change the result */
    bool masked;             /* secure aggregation */
    const char *dp;          /* the recipe's privacy.dp, or NULL */
    const char *strategy;    /* the recipe's mapping, or NULL */
    bool patient;            /* it has a rule to stop, which is never met */
    int over_select, buffer; /* a buffer makes the strategy fedbuff */
    bool balanced;
    double round_timeout;
    /* For each trainer, beyond the rest: what all its steps take, and each message to or from a server. */
    double work_seconds[MAX_TRAINERS], link_seconds[MAX_TRAINERS];
    double loss, duplication, delay, step_seconds, disk_seconds;
    fault faults[MAX_FAULTS];
    int fault_count;
} scenario;

scenario scenario_draw(uint64_t seed);

/* The same job with no faults, on another number of servers. */
scenario scenario_undisturbed(const scenario *disturbed);

typedef struct world world;

typedef struct {
    world *home;
    fl_peer peer;
    fl_machine *machine; /* NULL while it is down */
    uint64_t life;       /* counts its starts, so that a dead process's events are dropped */
    double timer_at, frozen_until, isolated_until, cut_until;
    double busy_for; /* what the task that has just run adds to its time, unless it is cancelled */
    bool exited;
    memory_store disk;
    fl_store *stores[1];
    fl_learner learner;
    fl_moments moments;
    model *saved_model;
} node;

typedef struct pending_event pending_event;

struct world {
    fl_results results;
    scenario plan;
    bool tracing;
    fl_random random;
    double now;
    pending_event *events; /* in order of time */
    int writes_left;
    node nodes[MAX_NODES];
    int node_count;
    fl_job job;
    float *initial; /* the shared vector that servers start from */
    fl_journal *journal;
    fl_key_pair keys[MAX_TRAINERS]; /* these three, in a masked job */
    fl_roster_entry entries[MAX_TRAINERS];
    fl_roster roster;
    void (*overhear)(node *from, const node *to, const Fl__Message *message); /* or NULL */

    fl_text metrics;
    model *model;
    fl_scale scale; /* the first that any role used; zeroed until then */
    bool corrupted, redrawn;
    fl_error violation; /* the first; empty if there is none */
};

void world_start(world *self, const scenario *plan, bool tracing);

/* Runs until that time, or until every process has exited but trainers that missed the end. */
void world_advance(world *self, double until);

/* Delivers a packet that no machine sent, and takes it over. */
void world_inject(world *self, fl_peer from, fl_peer to, fl_packet packet);

/* Adds a fault, which strikes `at` seconds from now. */
void world_add_fault(world *self, fault trouble);

void world_free(world *self);
void world_violate(world *self, const char *format, ...) FL_PRINTF(2, 3);

/* roles.c: the job, the machines, and the checks on what they store. */
void roles_prepare(world *self);
void roles_start(node *self);
void roles_check_disk(node *self);
void roles_corrupt_newest_checkpoint(node *self);

/* oracle.c: what trainers compute, and what the job must therefore give. */
void pretend_to_train(const scenario *plan, const fl_turn *turn, model *trained);
json_t *oracle_lines(const world *self);
void oracle_check(world *self);
void oracle_compare(world *self, const world *undisturbed);

#endif
