add_subdirectory(client)
add_subdirectory(shell)
add_subdirectory(learner)
flurry_program(fl_trainer SOURCES main.c self_test.c USES fl_trainer_shell fl_learner fl_nn_self_test)
