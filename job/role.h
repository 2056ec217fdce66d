/* A role's folder, as fl_jobgen writes it: all that one process needs, and no other role's secret.
 *
 *   recipe.yaml          the resolved recipe
 *   role.json            who this is, the model's card and tensors, and the public keys that it trusts
 *   secret.key           its own keys
 *   weights.safetensors  a server's slice of the starting weights
 *   resident.safetensors the scheduler's and trainers' copy of the tensors that never travel, if there are
 * any
 */
#ifndef FL_JOB_ROLE_H
#define FL_JOB_ROLE_H

#include "job/job.h"
#include "job/keys.h"

#define FL_ROLE_FILE "role.json"
#define FL_ROLE_RECIPE_FILE "recipe.yaml"
#define FL_ROLE_WEIGHTS_FILE "weights.safetensors"
#define FL_ROLE_RESIDENT_FILE "resident.safetensors"
enum { FL_ROLE_FORMAT = 1, FL_ROLE_MAX_BYTES = 160 << 20 /* room for the largest vocabulary */ };

typedef struct {
    fl_job job;
    fl_peer self;
    fl_path folder;
    fl_key_pair keys;
    fl_roster roster;
    fl_path state; /* absolute; set by fl_role_claim_state */
    int state_lock;
} fl_role;

/* The options that all three role programs take. */
typedef struct {
    const char *config, *state;
} fl_role_options;

#define FL_ROLE_OPTIONS(type)                                                                                \
    {"config",                                                                                               \
     "DIR",                                                                                                  \
     FL_OPTION_TEXT,                                                                                         \
     offsetof(type, role.config),                                                                            \
     "The role's folder, or its parent (default: fl_job_config)",                                            \
     0,                                                                                                      \
     0},                                                                                                     \
    {                                                                                                        \
        "state", "DIR", FL_OPTION_TEXT, offsetof(type, role.state),                                          \
            "Where to keep state (default: job_dir/state/ROLE)", 0, 0                                        \
    }

/* Loads the folder of the role with this kind and id. `id` is the word from the command line, or NULL for the
 * one whose own folder `config` is, and otherwise 0. Free the role whatever the result. */
fl_status fl_role_load(fl_role *role, const fl_role_options *options, fl_role_kind kind, const char *id,
                       fl_error *error);

/* Reads role.json's content into the role. */
fl_status fl_role_describe(fl_role *role, const json_t *description, const char *name, fl_error *error);

/* Locks the state folder for this process, and checks that it is this job's. */
fl_status fl_role_claim_state(fl_role *role, const fl_role_options *options, fl_error *error);

/* Who the role is on its links. It borrows from the role. */
fl_credentials fl_role_credentials(const fl_role *role);

/* Where the role listens: at `flag` if given, else on the port that others dial, on loopback if they dial
 * loopback and otherwise on all interfaces. */
fl_status fl_role_listen_address(const fl_address *dialled, const char *flag, fl_address *address,
                                 fl_error *error);

/* Replaces the address of a service that can be off with what `option` was given as, unless that is NULL. */
fl_status fl_role_service_address(const char *option, const char *flag, fl_address *address, fl_error *error);

/* Where the scheduler is dialled: at `flag` if given. */
fl_status fl_role_scheduler_address(const fl_role *role, const char *flag, fl_address *address,
                                    fl_error *error);

/* Logs where the state is, and warns of a key that the job does not list. */
void fl_role_announce(const fl_role *role);

void fl_role_free(fl_role *role);

#endif
