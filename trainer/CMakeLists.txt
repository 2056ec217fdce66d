add_subdirectory(client)
add_subdirectory(learner)
flurry_program(fl_trainer SOURCES main.c USES fl_client fl_learner fl_http)
