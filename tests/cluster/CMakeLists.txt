flurry_library(fl_cluster
  SOURCES memory_store.c model.c oracle.c roles.c scenario.c world.c
  USES fl_client fl_scheduler_machine fl_server_machine)
flurry_test(test_cluster SOURCES test_cluster.c USES fl_cluster)
flurry_test(test_cluster_masking SOURCES test_cluster_masking.c USES fl_cluster)
flurry_test(test_cluster_pacing SOURCES test_cluster_pacing.c USES fl_cluster)
flurry_test(test_cluster_privacy SOURCES test_cluster_privacy.c USES fl_cluster)
target_link_options(test_cluster_privacy PRIVATE LINKER:--wrap=fl_transfer_start)

# The same test must fail on a server that keeps the sum of an abandoned attempt, and so counts updates twice.
set(sound ${PROJECT_SOURCE_DIR}/server/server.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sound})
file(READ ${sound} source)
string(REPLACE "memset(server->sum, 0, (size_t)server->slice.size" "memset(server->sum, 0, 0" planted "${source}")
if(planted STREQUAL source)
  message(FATAL_ERROR "server.c has changed: plant the double count in another way")
endif()
file(CONFIGURE OUTPUT planted_server.c CONTENT "@planted@" @ONLY)
flurry_test(test_cluster_catches_a_double_count
  SOURCES test_cluster.c ${CMAKE_CURRENT_BINARY_DIR}/planted_server.c USES fl_cluster)
set_tests_properties(test_cluster_catches_a_double_count PROPERTIES
  PASS_REGULAR_EXPRESSION "the model is not the mean of the updates that counted")
