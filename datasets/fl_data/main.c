#include "base/log.h"
#include "datasets/fl_data/commands.h"

int main(int argc, char **argv) {
    static const fl_subcommand verbs[] = {
        {"split", &fl_split_command, fl_split_run},
        {"inspect", &fl_inspect_command, fl_inspect_run},
    };
    fl_error error;
    fl_log_name("fl_data");
    return fl_log_exit(fl_subcommand_run("fl_data", verbs, FL_COUNT(verbs), argc, argv, &error), &error);
}
