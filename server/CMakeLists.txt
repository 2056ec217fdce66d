file(GLOB strategies CONFIGURE_DEPENDS strategies/*.c)
flurry_library(fl_server_machine
  SOURCES apply.c checkpoint.c credits.c holding.c look.c masked.c server.c storage.c ${strategies}
  USES fl_job fl_privacy fl_protocol)
# Lets the compiler vectorise their square roots and comparisons, and changes no result.
set_source_files_properties(${strategies} PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")
flurry_program(fl_server SOURCES main.c USES fl_server_machine fl_http)
