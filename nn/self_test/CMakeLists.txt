flurry_library(fl_nn_self_test
  SOURCES
    check.c detector_run.c network_run.c record.c self_test.c subject.c table.c
    detector_cases.c image_cases.c layer_cases.c model_cases.c session_cases.c
  USES fl_nn)

# One folder down, like bin/, so that it finds the plug-in.
add_executable(fl_self_test main.c)
target_link_libraries(fl_self_test PRIVATE fl_nn_self_test fl_shell)
set_target_properties(fl_self_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/nn)
