flurry_library(fl_client SOURCES client.c learner.c turn_state.c USES fl_job fl_protocol)
