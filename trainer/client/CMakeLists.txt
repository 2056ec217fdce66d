flurry_library(fl_client
  SOURCES client.c compressor.c guard.c learner.c masker.c releases.c turn_state.c
  USES fl_job fl_privacy fl_protocol)
