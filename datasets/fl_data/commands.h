/* The verbs of fl_data. */
#ifndef FL_DATASETS_FL_DATA_COMMANDS_H
#define FL_DATASETS_FL_DATA_COMMANDS_H

#include "base/cli.h"

extern const fl_command fl_split_command, fl_inspect_command;

fl_status fl_split_run(int argc, char **argv, fl_error *error);
fl_status fl_inspect_run(int argc, char **argv, fl_error *error);

#endif
