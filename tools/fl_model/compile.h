/* fl_model compile: a .dlmdl file as a TensorFlow script or Caffe's files, with IDLE's flags. */
#ifndef FL_TOOLS_FL_MODEL_COMPILE_H
#define FL_TOOLS_FL_MODEL_COMPILE_H

#include "base/cli.h"

extern const fl_command fl_compile_command;

/* With -r, fl_sim takes this process's place, so that a success does not return. */
fl_status fl_compile_main(int argc, char **argv, fl_error *error);

#endif
