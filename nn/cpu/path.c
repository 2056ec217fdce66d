#include "nn/cpu/plain/plain.h"

fl_status fl_cpu_path_choose(const fl_cpu_path **path, fl_error *error) {
    (void)error;
    *path = &fl_path_reference;
    return FL_OK;
}
