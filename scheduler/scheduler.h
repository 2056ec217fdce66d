/* The scheduler's state machine. It draws each round's cohort, grants transfers, alone decides which updates
 * count, and commits rounds once every server has a checkpoint of them. */
#ifndef FL_SCHEDULER_SCHEDULER_H
#define FL_SCHEDULER_SCHEDULER_H

#include "job/job.h"
#include "job/store.h"
#include "net/machine.h"
#include "scheduler/journal.h"

/* Which rounds' best models are kept, besides that of the best committed round. */
typedef struct {
    int64_t best;   /* 0 if there is none */
    int64_t spare;  /* of those before it, only this; 0 keeps them all */
    int64_t newest; /* none after this */
} fl_best_rounds;

/* Where the job's results go. Each call comes on a worker thread. */
typedef struct fl_results fl_results;
struct fl_results {
    fl_status (*write_metrics)(fl_results *results, const fl_text *lines, bool replace, fl_error *error);
    fl_status (*write_model)(fl_results *results, int64_t round, const float *weights, fl_error *error);
    /* Optional. The first keeps the model of a round that is the best so far; the second publishes one. */
    fl_status (*write_best)(fl_results *results, int64_t round, const float *weights, fl_error *error);
    fl_status (*settle_best)(fl_results *results, fl_best_rounds rounds, fl_error *error);
    bool has_model;         /* at the start */
    double epsilon;         /* at the end: with what was spent on rounds that were lost */
    const fl_scale *scales; /* for write_model; the scheduler sets it if the job pools its scaling */
};

/* Trainers that never join or fall silent, and exist only while they have an assignment. */
typedef struct {
    void (*describe)(void *context, uint32_t trainer, uint64_t *samples, uint64_t *test_samples);
    void *context;
    size_t at_once;                                                        /* the most that may exist */
    void (*measure)(void *context, uint32_t trainer, fl_moments *moments); /* of each pooled column */
} fl_virtual_trainers;

/* Everything is borrowed for the machine's life. */
typedef struct {
    const fl_job *job;
    uint64_t incarnation;
    int64_t chunk_values;
    double stay;  /* the least seconds that a job found finished waits for its roles */
    double epoch; /* the Unix time at which the machine's clock read 0 */
    fl_journal *journal;
    fl_results *results;
    fl_store *store, *witness; /* for the ledger of trainer-level privacy; see fl_budget_open */
    const fl_roster *roster;   /* to check signatures, with secure aggregation among real trainers */
    const fl_virtual_trainers *virtual_trainers; /* or NULL; with them, the servers are in this process too */
} fl_scheduler_settings;

fl_status fl_scheduler_new(const fl_scheduler_settings *settings, fl_machine **machine, fl_error *error);

#endif
