add_executable(bench_train_step train_step.c)
target_link_libraries(bench_train_step PRIVATE fl_nn fl_base)
