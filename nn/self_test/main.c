/* fl_self_test: `fl_trainer --self-test` for a build of nn/ alone. */
#include "base/cli.h"
#include "base/log.h"
#include "nn/self_test/self_test.h"

#include <stdio.h>

typedef struct {
    const char *device;
    int64_t threads;
    fl_words skipped;
    bool in_process;
} options;

static const fl_option option_table[] = {
    {"device", "DEVICE", FL_OPTION_TEXT, offsetof(options, device), "auto (the default), cpu, cuda or cuda:N",
     0, 0},
    {"threads", "N", FL_OPTION_INTEGER, offsetof(options, threads), "CPU threads (default: 1)", 1, 1024},
    {"skip", "CASE", FL_OPTION_LIST, offsetof(options, skipped), "Leave these out; may be repeated", 0, 0},
    {"in-process", NULL, FL_OPTION_FLAG, offsetof(options, in_process),
     "Start no child process, as a debugger may need", 0, 0},
};

static const fl_command command = {
    .name = "fl_self_test",
    .operands = "[CASE]...",
    .summary =
        "Checks a device against the CPU's plainer kernels. A CASE is a name, a group or a shell pattern.",
    .example = "fl_self_test --device cuda gru 'model/mnist_*'",
    .max_operands = SIZE_MAX,
    .options = option_table,
    .option_count = FL_COUNT(option_table),
};

int main(int argc, char **argv) {
    fl_log_name(command.name);
    options given = {.device = "auto", .threads = 1};
    fl_arguments arguments;
    fl_error error;
    fl_status status = fl_command_parse(&command, argc, argv, &given, &arguments, &error);
    if (status == FL_OK && !arguments.answered)
        status =
            fl_self_test_run(&(fl_self_test){.device = given.device,
                                             .threads = (int)given.threads,
                                             .in_process = given.in_process,
                                             .only = {arguments.operands.items, arguments.operands.count},
                                             .skipped = {given.skipped.items, given.skipped.count},
                                             .on_start = fl_self_test_print_heading,
                                             .on_result = fl_self_test_print_row,
                                             .context = stdout},
                             &error);
    fl_arguments_free(&arguments);
    return fl_log_exit(status, &error);
}
