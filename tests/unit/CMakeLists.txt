add_subdirectory(datasets)
add_subdirectory(nn)

flurry_test(test_base SOURCES test_base.c USES fl_base)
flurry_test(test_averaging SOURCES test_averaging.c USES fl_scheduler_machine)
flurry_test(test_storage SOURCES test_storage.c USES fl_client fl_scheduler_machine fl_server_machine)
flurry_test(test_scoring SOURCES test_scoring.c USES fl_scoring)
flurry_test(test_tensors SOURCES test_tensors.c USES fl_job)
flurry_test(test_chronicle SOURCES test_chronicle.c USES fl_watch)
flurry_test(test_noise SOURCES test_noise.c USES fl_privacy)
flurry_test(test_budget SOURCES test_budget.c USES fl_privacy)
flurry_test(test_private_steps SOURCES test_private_steps.c USES fl_learner)
target_link_options(test_private_steps PRIVATE
  LINKER:--wrap=fl_private_accumulate,--wrap=fl_private_step,--wrap=fl_network_seed)
