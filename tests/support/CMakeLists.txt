flurry_library(fl_test_support SOURCES check.c USES fl_core PkgConfig::CMOCKA)
