flurry_library(fl_simulate
  SOURCES children.c fresh.c launcher.c processes.c scripts.c virtual.c
  USES fl_generate fl_learner fl_net fl_watch fl_server_machine)
flurry_program(fl_sim SOURCES main.c USES fl_simulate)
