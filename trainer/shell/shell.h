/* All that surrounds a real trainer's state machine, in fl_trainer and in libflurry alike: its folder, its
 * state, its status page and its links. Call the steps in this order, and free it whatever their results. */
#ifndef FL_TRAINER_SHELL_SHELL_H
#define FL_TRAINER_SHELL_SHELL_H

#include "job/role.h"
#include "net/host.h"
#include "net/status.h"
#include "trainer/client/client.h"

/* The strings are borrowed, and each may be NULL. */
typedef struct {
    fl_role_options role;
    const char *id, *ep, *scheduler;
    bool is_guest; /* in somebody else's program, whose signals and limits we leave alone */
} fl_trainer_options;

/* Never moved once loaded. */
typedef struct {
    fl_trainer_options options;
    fl_role role;
    fl_address scheduler, address;  /* the second is the status page's */
    int64_t displaced;              /* the port that the page should have had, if that is another role's */
    fl_path model;                  /* where the finished model is kept */
    fl_folder_store store, witness; /* the state folder, and the role's own */
    fl_status_page *page;
    fl_host *host;
    fl_machine *machine;
} fl_trainer_shell;

/* Reads the trainer's folder, and changes nothing. */
fl_status fl_trainer_shell_load(fl_trainer_shell *shell, const fl_trainer_options *options, fl_error *error);

/* Locks the state folder, and starts to serve the status page. */
fl_status fl_trainer_shell_claim(fl_trainer_shell *shell, fl_error *error);

/* Makes the machine and dials its peers. Then run it, with fl_host_run. The learner is borrowed. */
fl_status fl_trainer_shell_connect(fl_trainer_shell *shell, fl_learner *learner, uint64_t samples,
                                   uint64_t test_samples, fl_error *error);

/* For the child of a fork: closes its copies of the shell's lock, port and links, which would otherwise
 * outlive the parent. The shell can then be neither used nor freed. */
void fl_trainer_shell_disown(const fl_trainer_shell *shell);

/* Waits for the learner's call in progress, if there is one. */
void fl_trainer_shell_free(fl_trainer_shell *shell);

#endif
