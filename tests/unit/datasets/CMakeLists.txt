flurry_test(test_partition SOURCES test_partition.c USES fl_datasets)
flurry_test(test_dataset SOURCES test_dataset.c USES fl_datasets)
flurry_test(test_sessions SOURCES test_sessions.c USES fl_datasets)
flurry_test(test_scenes SOURCES test_scenes.c USES fl_datasets)
