flurry_library(fl_generate
  SOURCES data_plan.c folders.c image_plan.c model_kind.c patterns.c plan.c privacy_plan.c start.c
          start_report.c table_plan.c text_plan.c weights_file.c
  USES fl_card fl_dlmdl fl_job fl_server_machine)
flurry_program(fl_jobgen SOURCES main.c USES fl_generate)
