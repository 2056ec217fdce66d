flurry_library(fl_server_machine SOURCES checkpoint.c credits.c look.c masked.c server.c storage.c USES fl_job fl_privacy fl_protocol)
flurry_program(fl_server SOURCES main.c USES fl_server_machine fl_http)
