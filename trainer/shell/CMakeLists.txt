flurry_library(fl_trainer_shell SOURCES shell.c USES fl_client fl_http)
