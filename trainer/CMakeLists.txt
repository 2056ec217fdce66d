add_subdirectory(client)
add_subdirectory(learner)
flurry_program(fl_trainer SOURCES main.c self_test.c USES fl_client fl_learner fl_http fl_nn_self_test)
