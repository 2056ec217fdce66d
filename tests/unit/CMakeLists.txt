add_subdirectory(datasets)
add_subdirectory(nn)

flurry_test(test_base SOURCES test_base.c USES fl_base)
flurry_test(test_averaging SOURCES test_averaging.c USES fl_scheduler_machine)
flurry_test(test_storage SOURCES test_storage.c USES fl_client fl_scheduler_machine fl_server_machine)
flurry_test(test_scoring SOURCES test_scoring.c USES fl_scoring)
flurry_test(test_tensors SOURCES test_tensors.c USES fl_job)
flurry_test(test_chronicle SOURCES test_chronicle.c USES fl_watch)
