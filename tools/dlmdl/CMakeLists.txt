flurry_library(fl_dlmdl
  SOURCES arrange.c beneath.c dlmdl.c fields.c flow.c inputs.c layers.c links.c net.c recurrent.c training.c types.c
  USES fl_datasets fl_job)
